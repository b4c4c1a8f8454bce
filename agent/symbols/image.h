/* image.h - the inside of struct symbols, shared by the files of this folder. An image is an
 * object with all that is known about it. What symbols_open() filled in never changes. */
#ifndef AGENT_SYMBOLS_IMAGE_H
#define AGENT_SYMBOLS_IMAGE_H

#include <pthread.h>
#include <sys/stat.h>

#include "agent/symbols/lines.h"
#include "agent/symbols/memo.h"
#include "agent/symbols/reader.h"
#include "agent/symbols/symbols.h"
#include "common/table.h"

#define NO_EXTENT UINT32_MAX

struct image {
    struct object object;   /* first, so that one converts to the other */
    const uint32_t *owners; /* for each extent, the one whose function it is part of */
    struct reader_object files;
    char *file_path;    /* without links; object.path may be a program's alias */
    struct stat opened; /* the main file as it was */
    struct wire_identity identity;
    bool has_symbols, has_lines;
    int root_fd;                /* borrowed: the root of the process that it was first seen in */
    char *debug_directories[2]; /* --debug-dir at that time, and NULL */

    struct buffer stamps; /* of its files, for the keys of the cache */
    _Atomic bool cached;
    struct memo memos[ASK_COUNT];

    const struct runtime_kind *runtime; /* that it holds, or NULL */
    bool is_language;                   /* it stands for the functions that runtimes have named */

    /* Generated code: where its process keeps perf-PID.map. */
    int temporary_fd;            /* borrowed */
    _Atomic int jitdump_fd;      /* or -1 */
    _Atomic bool bounded_by_log; /* it has one of the two, and no runtime that is asked instead */
    _Atomic int64_t runtimes_sought_ns;
    pid_t pid, inner_pid;
    uid_t user;
    /* Under symbols.opening: where that process has files, among which remapped text may lie. */
    struct maps mapped_files;
    uint64_t files_listed_at, mappings_seen;
    struct logged *logged; /* under the same lock; NULL until it is needed */

    /* Under symbols.naming. */
    const char *trouble; /* why names or lines are missing, if that is a surprise */
    struct lines lines;
    char checksum[16];
    bool asked_server, code_compared;
    struct image *fuller; /* the same with a debug file that turned up later */

    bool rules_failed; /* under symbols.unwinding */
};

struct symbols {
    int program_fd;
    struct buffer program_stamp;
    struct cache *cache;
    /* Line tables can take seconds, which a thread that waits in dlopen must not feel. */
    struct reader *quick, *slow;
    struct runtimes *runtimes;

    pthread_mutex_t lock;          /* taken last */
    VECTOR(struct image *) images; /* by number; 0 is unknown code */
    char *unreadable;              /* the first ELF file that had to count as generated code */
    const char *unreadable_cause;

    pthread_mutex_t opening;
    char *debug_directory;              /* or NULL */
    bool keep_mangled, keep_file_names; /* the latter as Valgrind does: no aliases */
    struct table by_source;             /* image_source -> uint64_t number */
    struct table folders;  /* device and inode of a root or a /tmp -> int64_t descriptor */
    uint64_t objects_seen; /* how often symbols_open() has met an ELF file */

    pthread_mutex_t naming;
    bool stubs_apart; /* each PLT stub is a function */

    pthread_mutex_t unwinding; /* held while a rule is borrowed from a memo */
};

/* Image 0 for a number that is not known. */
struct image *symbols_image(struct symbols *s, uint64_t number);
/* Whether fd is an ELF file for x86-64. */
bool symbols_identify(struct symbols *s, int fd, struct wire_identity *identity);
bool symbols_checksum(struct symbols *s, int fd, uint32_t *checksum);
/* Adds the ELF object that a search was for, and takes over its descriptors. */
struct debug_search;
struct image *symbols_add(struct symbols *s, const struct debug_search *search,
                          const struct reader_object *files);
/* The same object again, with a debug file that has been installed since, or one from debuginfod;
 * or NULL. Needs symbols.naming. */
struct image *symbols_add_fuller(struct symbols *s, struct image *image);
/* Adds the object of a language, and returns its number. */
uint64_t symbols_add_language(struct symbols *s, const char *path);
/* The ELF object that a mapping shows, or NULL. Needs symbols.opening. */
struct image *symbols_open_elf(struct symbols *s, pid_t tid, const struct mapping *mapping);
/* Puts what has been learnt in the cache. */
void symbols_save(struct symbols *s);

/* The bias that follows if a mapping shows this segment. False if it cannot. */
bool segment_bias(const struct wire_segment *segment, const struct mapping *mapping,
                  uint64_t *bias);
/* The last extent that starts at or before address, or NO_EXTENT. */
uint32_t object_extent_before(const struct object *object, uint64_t address);
/* What stands for a function without a symbol. The caller frees it. */
char *image_offset_name(const struct image *image, uint64_t address);
bool image_was_overwritten(const struct image *image);
struct debug_search image_debug_search(const struct image *image);

/* Asks for the names of the extents listed, in few questions. */
bool image_fetch_names(struct symbols *s, struct image *image, const uint32_t *extents,
                       size_t count);
/* One that has been fetched; NULL without a symbol. */
const char *image_name(struct symbols *s, struct image *image, uint32_t extent);
/* The build id, or else the checksum of the file. Needs symbols.naming. */
const char *image_build_id(struct symbols *s, struct image *image);
/* Puts its code in the cache, under the name that a profile gives it. Needs symbols.naming. */
struct profile_object;
void image_keep_code(struct symbols *s, struct image *image, const struct profile_object *object);

#endif
