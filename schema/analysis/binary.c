#include "schema/analysis/binary.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "common/buffer.h"

const uint8_t *binary_code(const struct binary *b, uint64_t address, size_t *available)
{
    size_t size = 0;
    const uint8_t *image = (const uint8_t *)elf_rawfile(b->elf, &size);
    GElf_Phdr segment;
    for (int i = 0; image && gelf_getphdr(b->elf, i, &segment); i++) {
        uint64_t inside = address - segment.p_vaddr;
        if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X) || inside >= segment.p_filesz ||
            segment.p_offset >= size || inside >= size - segment.p_offset)
            continue;
        *available = MIN(segment.p_filesz, size - segment.p_offset) - inside;
        return image + segment.p_offset + inside;
    }
    return NULL;
}

/* Without a build id the agent records a checksum, and an imported profile has only its date. */
static int check_identity(struct binary *b, const struct profile *p,
                          const struct profile_object *object, struct error *err)
{
    const void *id;
    ssize_t size = dwelf_elf_gnu_build_id(b->elf, &id);
    struct stat status;
    if (size <= 0 && *object->build_id) {
        size_t length = 0;
        const char *image = elf_rawfile(b->elf, &length);
        b->changed =
            crc32_z(0, (const Bytef *)image, length) != strtoul(object->build_id, NULL, 16);
        return 0;
    }
    if (!*object->build_id) {
        b->changed =
            p->meta.end_ns && fstat(b->fd, &status) == 0 &&
            status.st_mtim.tv_sec * INT64_C(1000000000) + status.st_mtim.tv_nsec > p->meta.end_ns;
        return 0;
    }
    struct buffer found = { 0 };
    for (ssize_t i = 0; i < size; i++)
        buffer_printf(&found, "%02x", ((const uint8_t *)id)[i]);
    int rc =
        strcasecmp(found.data, object->build_id) == 0
            ? 0
            : error_set(err, ESTALE,
                        "the binary %s has changed since the profile was made (build id %.12s, "
                        "was %.12s); name the old one with --substitute OLD=NEW",
                        b->path, found.data, object->build_id);
    buffer_free(&found);
    return rc;
}

/* Whether every user can read the file. */
static bool is_public(const char *path)
{
    char real[PATH_MAX];
    struct stat status;
    if (!realpath(path, real) || stat(real, &status) < 0 || !(status.st_mode & S_IROTH))
        return false;
    for (char *slash; (slash = strrchr(real, '/')) > real;) {
        *slash = '\0';
        if (stat(real, &status) < 0 || !(status.st_mode & S_IXOTH))
            return false;
    }
    return true;
}

static int find_file(struct binary *b, const char *recorded, const struct source_search *search,
                     bool foreign, struct error *err)
{
    b->path = source_locate(recorded, search);
    if (!b->path)
        return error_set(err, ENOENT, "cannot find the binary %s; name its folder with --include",
                         recorded);
    if (foreign && !is_public(b->path) && !source_is_offered(b->path, search))
        return error_set(err, EACCES,
                         "the binary %s is private, and the profile is imported or another user's; "
                         "allow its folder with -I DIR",
                         b->path);
    return 0;
}

static int open_file(struct binary *b, struct error *err)
{
    b->fd = open(b->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (b->fd < 0)
        return error_set(err, errno ?: EIO, "cannot read the binary %s: %m", b->path);
    elf_version(EV_CURRENT);
    b->elf = elf_begin(b->fd, ELF_C_READ_MMAP, NULL);
    GElf_Ehdr header;
    if (!b->elf || !gelf_getehdr(b->elf, &header) || header.e_machine != EM_X86_64)
        return error_set(err, ENOEXEC, "%s is not an x86-64 ELF file", b->path);
    return 0;
}

int binary_open(struct binary *b, const struct profile *p, uint32_t object,
                const struct source_search *search, struct error *err)
{
    const struct profile_object *recorded = &p->objects.items[object];
    *b = (struct binary){ .fd = -1 };
    int rc = find_file(b, recorded->path, search, (p->meta.flags & PROFILE_FOREIGN) != 0, err);
    return rc ?: open_file(b, err) ?: check_identity(b, p, recorded, err);
}

int binary_open_copy(struct binary *b, const struct profile *p, uint32_t object, const char *path,
                     struct error *err)
{
    *b = (struct binary){ .path = xstrdup(path), .fd = -1 };
    return open_file(b, err) ?: check_identity(b, p, &p->objects.items[object], err);
}

void binary_close(struct binary *b)
{
    elf_end(b->elf);
    if (b->fd >= 0)
        close(b->fd);
    free(b->path);
}
