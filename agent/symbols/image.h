/* image.h - the inside of struct symbols, shared by the files of this folder. An image is an
 * object with all that is known about it. What symbols_open() filled in never changes. */
#ifndef AGENT_SYMBOLS_IMAGE_H
#define AGENT_SYMBOLS_IMAGE_H

#include <pthread.h>
#include <sys/stat.h>

#include "agent/symbols/reader.h"
#include "agent/symbols/symbols.h"
#include "common/table.h"

#define NO_EXTENT UINT32_MAX

/* A wire_line with numbers that count through all answers. */
struct source_line {
    uint64_t address;
    uint32_t file, line, inlined;
};

struct image {
    struct object object; /* first, so that one converts to the other */
    struct extent *extents;
    uint32_t *owners; /* for each extent, the one whose function it is part of */
    struct reader_object files;
    struct stat opened; /* the main file as it was */
    struct wire_identity identity;
    bool has_symbols, has_lines;

    /* Generated code: where its process keeps perf-PID.map. */
    int temporary_fd; /* borrowed */
    pid_t inner_pid;
    uid_t user;

    /* Under symbols.naming. */
    const char *trouble; /* why names or lines are missing, if that is a surprise */
    char **names;        /* for each extent: NULL until asked for, empty without a symbol */
    VECTOR(struct source_line) lines; /* by address */
    VECTOR(uint64_t) lines_wanted;
    size_t last_line; /* addresses come in runs */
    char checksum[16];
    bool asked_server;
    struct image *fuller; /* the same with a downloaded debug file */

    bool rules_failed; /* under symbols.unwinding */
};

struct symbols {
    int program_fd;
    /* Line tables can take seconds, which a thread that waits in dlopen must not feel. */
    struct reader *quick, *slow;

    pthread_mutex_t lock;          /* taken last */
    VECTOR(struct image *) images; /* by number; 0 is unknown code */
    char *unreadable;              /* the first ELF file that had to count as generated code */

    pthread_mutex_t opening;
    char *debug_directory; /* or NULL */
    bool keep_mangled;
    struct table by_source;   /* image_source -> uint64_t number */
    struct table temporaries; /* device and inode of a /tmp -> int64_t descriptor */

    pthread_mutex_t naming;
    bool stubs_apart;       /* each PLT stub is a function */
    VECTOR(char *) strings; /* 0 is NULL */
    struct table string_numbers;
    struct table inlines; /* wire_inline; row 0 is unused */

    pthread_mutex_t unwinding;
    struct table rules; /* place -> wire_rule */
};

/* Image 0 for a number that is not known. */
struct image *symbols_image(struct symbols *s, uint64_t number);
/* Whether fd is an ELF file for x86-64. */
bool symbols_identify(struct symbols *s, int fd, struct wire_identity *identity);
bool symbols_checksum(struct symbols *s, int fd, uint32_t *checksum);
/* Adds an ELF object, and takes over its descriptors. */
struct image *symbols_add(struct symbols *s, const char *path, const struct wire_identity *identity,
                          const struct reader_object *files);
/* The same object again, with a debug file from debuginfod; or NULL. */
struct image *symbols_add_download(struct symbols *s, const struct image *image);

/* The last extent that starts at or before address, or NO_EXTENT. */
uint32_t object_extent_before(const struct object *object, uint64_t address);
/* What stands for a function without a symbol. The caller frees it. */
char *image_offset_name(const struct image *image, uint64_t address);
bool image_was_overwritten(const struct image *image);

/* The rest need symbols.naming. */

/* The build id, or else the checksum of the file. */
const char *image_build_id(struct symbols *s, struct image *image);
/* Fills image.names for the extents listed. */
void image_fetch_names(struct symbols *s, struct image *image, const uint32_t *extents,
                       size_t count);
/* NULL if it has not been fetched. */
const struct source_line *image_find_line(struct image *image, uint64_t address);
/* Moves lines_wanted to lines. */
void image_fetch_lines(struct symbols *s, struct image *image);

#endif
