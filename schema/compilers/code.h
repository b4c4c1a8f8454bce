/* code.h - the functions of one binary that ran: every instruction of them, with how often it ran,
 * and the calls and jumps that it made. All processes and threads are summed. */
#ifndef SCHEMA_COMPILERS_CODE_H
#define SCHEMA_COMPILERS_CODE_H

#include <elfutils/libdwfl.h>

#include "schema/analysis/binary.h"

#define CODE_NONE UINT32_MAX

struct code_symbol {
    uint64_t address, size;
    const char *name;  /* as the linker knows it */
    uint32_t namesake; /* of a local symbol: its place, from 1, among those of its name; else 0 */
    bool ran;
};

enum code_flow {
    FLOW_ON,     /* to the next instruction */
    FLOW_REPEAT, /* the same, but the profile counts each of its passes */
    FLOW_CALL,   /* and then on */
    FLOW_BRANCH, /* away, or on */
    FLOW_JUMP,   /* away */
    FLOW_END,    /* a return or a trap */
};

struct code_instruction {
    uint64_t address;
    uint64_t target; /* of a direct jump or call, else 0 */
    int64_t count;   /* how often it ran; in a sampled profile, its cost */
    uint32_t symbol;
    uint16_t operation; /* equal in copies of one instruction; 0 if that would prove nothing */
    uint8_t size, flow;
};

struct code_transfer {
    uint64_t from, to; /* `to` is 0 outside the binary, and `from` too */
    int64_t count;
    const char *callee; /* as the profile names it; NULL for a jump */
};

struct code {
    const struct profile *profile;
    struct binary binary;
    Dwfl *session;
    Dwfl_Module *module; /* the binary with its debug file, at its linked addresses */
    bool exact;          /* counts are of instructions executed */
    bool has_edges;      /* and the jumps are among the transfers */
    VECTOR(struct code_symbol) symbols;           /* all functions, by address, without aliases */
    VECTOR(struct code_instruction) instructions; /* by address */
    VECTOR(struct code_transfer) transfers;       /* by `from` */
};

/* `name` is that of one of the profile's objects, or the path of a copy of it, which may have
 * symbols that it lacks; NULL is the program. `search` may be NULL. The caller owns *out. */
int code_open(const struct profile *p, const char *name, const struct source_search *search,
              struct code **out, struct error *err);
/* Accepts NULL. */
void code_free(struct code *code);

/* The symbol that holds an address, or CODE_NONE. */
uint32_t code_symbol_at(const struct code *code, uint64_t address);
/* The instruction that holds an address, or CODE_NONE. */
uint32_t code_instruction_at(const struct code *code, uint64_t address);
/* The first instruction at or after an address, or their count. */
uint32_t code_instruction_from(const struct code *code, uint64_t address);

/* For code_open(): fills in the instructions and transfers. */
void code_count(struct code *code, uint32_t object, uint32_t event);

#endif
