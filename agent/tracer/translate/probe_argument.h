/* probe_argument.h - where a static probe's arguments are. Its note has them as the assembler
 * would: "8@%rdi -4@20(%rsp)". The text is the program's, and is not trusted. */
#ifndef AGENT_TRACER_TRANSLATE_PROBE_ARGUMENT_H
#define AGENT_TRACER_TRANSLATE_PROBE_ARGUMENT_H

#include "agent/abi/measure.h"

enum { PROBE_SYMBOL_BYTES = 256 };

/* Reads the Nth of a probe's arguments into `site`. `symbol` gets the name that the displacement is
 * from, or "". False if there is none, or it cannot be a key. */
bool probe_parse_argument(const char *arguments, unsigned n, struct key_site *site,
                          char symbol[PROBE_SYMBOL_BYTES]);

#endif
