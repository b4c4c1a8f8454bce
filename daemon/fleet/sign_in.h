/* sign_in.h - how a browser gets a hub's token into its cookie. A form sends it in a body, since
 * proxies write addresses to their logs. */
#ifndef DAEMON_FLEET_SIGN_IN_H
#define DAEMON_FLEET_SIGN_IN_H

#include "daemon/http/server.h"

/* Answers a person who has no valid token. */
void sign_in_ask(struct http_response *response);
/* The token in that form, once it has been sent. The caller frees it. */
char *sign_in_token(const struct http_request *request);
/* Sets the cookie, and sends the browser on to the viewer. */
void sign_in_admit(struct http_response *response, const char *token);

#endif
