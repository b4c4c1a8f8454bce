/* symbols.h - the objects that a target has mapped, and what their addresses mean. An object is
 * opened when it is first seen and kept, so its names outlive dlclose, deletion and the process.
 * What is learnt about one is kept in the user's cache, for the next agent. Every function is
 * thread-safe. */
#ifndef AGENT_SYMBOLS_H
#define AGENT_SYMBOLS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/cache.h"
#include "common/error.h"
#include "common/linux/maps.h"
#include "schema/options/options.h"

struct symbols;

/* An address that keeps its meaning: as linked, in a numbered object. Code outside any ELF object
 * has its run-time address, in an object that stands for its process's generated code. */
struct place {
    uint64_t object;
    uint64_t address;
};

enum extent_kind {
    EXTENT_FUNCTION,
    EXTENT_FRAGMENT, /* split off a function (f.cold): a jump to it is no call */
    EXTENT_PLT,      /* a whole section of stubs: .plt, .plt.sec, .plt.got or .iplt */
    EXTENT_RESOLVER, /* _dl_runtime_resolve*, which ends by jumping to the function it found */
};

/* A function, from the symbol tables or else .eh_frame. Sorted by start, and not overlapping. */
struct extent {
    uint64_t start; /* as linked */
    uint32_t size;
    uint32_t kind;
};

struct object {
    uint64_t number;
    const char *path;
    bool generated;   /* not ELF; it has no extents */
    bool has_runtime; /* that of a language: see runtimes.h */
    const struct extent *extents;
    size_t extent_count;
};

enum symbol_kind { SYMBOL_FUNCTION, SYMBOL_DATA, SYMBOL_THREAD_LOCAL };

struct symbol {
    uint64_t address; /* as linked; of a thread-local one, its offset in the object's block */
    uint64_t size, kind;
};

/* A statically defined tracepoint. The addresses are as linked. */
struct usdt_probe {
    uint64_t address;   /* of its nop */
    uint64_t semaphore; /* of the uint16_t that must be raised for it to be reached; or 0 */
    const char *provider, *name;
    const char *arguments; /* as the assembler has them: "8@%rdi -4@20(%rsp)" */
};

/* Files are parsed by livegrind-symbols, which lies beside this program or is named. The second
 * takes over a cache, which may be NULL. */
struct symbols *symbols_new(void);
struct symbols *symbols_new_with_reader(const char *program, struct cache *cache);
/* Takes over --skip-plt; and --debug-dir and --demangle, for the objects that are opened from now
 * on. */
void symbols_configure(struct symbols *s, const struct options *options);
/* Accepts NULL. */
void symbols_free(struct symbols *s);

/* The object behind an executable mapping of thread tid's process: a file, the vDSO or generated
 * code. *bias is the run-time address minus the linked one. Cannot fail: an unreadable file counts
 * as generated code. Borrowed from s. Reads no line tables, and is quick the second time. */
const struct object *symbols_open(struct symbols *s, pid_t tid, const struct mapping *mapping,
                                  uint64_t *bias);

/* The object of a place. Borrowed from s. */
const struct object *symbols_object(struct symbols *s, uint64_t number);

/* The extent that holds an address as linked, or NULL. */
const struct extent *object_find_extent(const struct object *object, uint64_t address);
/* The entry of the function that holds it, also from a fragment. Else the address itself. */
uint64_t object_function_start(const struct object *object, uint64_t address);

/* The displayed name of an extent's function, or NULL without a symbol. Borrowed from s. */
const char *symbols_name(struct symbols *s, const struct object *object, size_t extent);
/* Sets actions[i] to the enum function_action bits of the rules that match extent i, by any
 * of the names that its function has. */
void symbols_match(struct symbols *s, const struct object *object, const struct options *options,
                   uint8_t *actions);

/* Looks for a symbol that the object defines, by its name in the table: mangled, and without a
 * version. An exported one is preferred to a local one. */
bool symbols_find(struct symbols *s, const struct object *object, const char *name,
                  struct symbol *found);
/* Asks about many names at once, which spares symbols_find() a round trip for each. */
void symbols_prefetch(struct symbols *s, const struct object *object, const word_list *names);
/* The displayed name of the variable that holds an address as linked, or NULL. Borrowed from s. */
const char *symbols_variable(struct symbols *s, const struct object *object, uint64_t address,
                             uint64_t *offset);
/* Whether an address as linked lies in one of the object's segments, .bss included. */
bool object_holds(const struct object *object, uint64_t address);
/* Returns how many there are. The caller frees the array; its strings are borrowed from s. */
size_t symbols_probes(struct symbols *s, const struct object *object, struct usdt_probe **probes);

#endif
