/* address.h - where a server listens, as people write it. */
#ifndef COMMON_ADDRESS_H
#define COMMON_ADDRESS_H

#include <stdbool.h>
#include <sys/socket.h>

#include "common/error.h"

/* "127.0.0.1:7070", "[::1]:7070", "localhost:7070", or ":7070" for every interface. */
int address_parse(const char *text, struct sockaddr_storage *out, struct error *err);
bool address_is_loopback(const struct sockaddr_storage *address);

#endif
