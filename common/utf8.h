/* utf8.h - names come from programs and files in any encoding, but JSON and XML must be UTF-8. */
#ifndef COMMON_UTF8_H
#define COMMON_UTF8_H

/* A copy of text with U+FFFD for each byte that is no part of a character. The caller frees it. */
char *utf8_repair(const char *text);

#endif
