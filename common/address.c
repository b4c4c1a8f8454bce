#include "common/address.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <string.h>

#include "common/memory.h"

int address_parse(const char *text, struct sockaddr_storage *out, struct error *err)
{
    const char *colon = strrchr(text, ':');
    char *end = NULL;
    unsigned long port = colon ? strtoul(colon + 1, &end, 10) : 0;
    if (!colon || end == colon + 1 || *end || port > 65535)
        return error_set(err, EINVAL, "'%s' is not an address and port like 127.0.0.1:7070", text);

    int bracket = text[0] == '[' && colon[-1] == ']';
    char *host = xasprintf("%.*s", (int)(colon - text) - 2 * bracket, text + bracket);
    struct addrinfo hints = { .ai_flags = AI_PASSIVE | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM };
    struct addrinfo *found;
    if (strcasecmp(host, "localhost") == 0)
        hints.ai_family = AF_INET;
    int rc = getaddrinfo(*host ? host : NULL, colon + 1, &hints, &found);
    free(host);
    if (rc)
        return error_set(err, EINVAL, "cannot resolve '%s': %s", text, gai_strerror(rc));
    memcpy(out, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    return 0;
}

bool address_is_loopback(const struct sockaddr_storage *address)
{
    if (address->ss_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}
