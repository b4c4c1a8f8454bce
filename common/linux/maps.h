/* maps.h - the address space of a process, as /proc/PID/maps lists it. */
#ifndef COMMON_LINUX_MAPS_H
#define COMMON_LINUX_MAPS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/error.h"
#include "common/memory.h"

struct mapping {
    uint64_t start, end, offset;
    dev_t device;
    ino_t inode;
    int protection; /* PROT_* */
    bool shared;
    char *path; /* as the kernel prints it; empty for anonymous memory */
};

struct maps {
    VECTOR(struct mapping) list; /* by address */
};

/* Takes any live thread of the process, since a leader that has exited shows no mappings.
 * Overwrites *maps, and leaves it empty on failure. */
int maps_read(pid_t tid, struct maps *maps, struct error *err);
/* The same, but may list only the mappings that hold some rising addresses, which is much quicker.
 */
int maps_read_at(pid_t tid, const uint64_t *addresses, size_t count, struct maps *maps,
                 struct error *err);
/* The mapping that holds address, or NULL. */
const struct mapping *maps_find(const struct maps *maps, uint64_t address);
void maps_free(struct maps *maps);

#endif
