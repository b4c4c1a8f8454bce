#include "agent/symbols/languages/hotspot_tables.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum { MAX_ENTRIES = 1 << 13, NAME_BYTES = 96 };

#define FACT_ROW(name, needed, ...) { needed, { __VA_ARGS__ } },
static const struct {
    bool needed;
    const char *names[2];
} wanted[] = { HOTSPOT_FACTS(FACT_ROW) };

static uint64_t exported(struct runtime *rt, const char *name)
{
    char symbol[NAME_BYTES];
    snprintf(symbol, sizeof symbol, "gHotSpotVM%s", name);
    return remote_word(rt->remote, rt->find(rt, symbol));
}

static int fact_named(const char *name)
{
    for (int i = 0; i < HOTSPOT_FACT_COUNT; i++)
        for (size_t n = 0; n < COUNT_OF(wanted->names) && wanted[i].names[n]; n++)
            if (strcmp(wanted[i].names[n], name) == 0)
                return i;
    return -1;
}

/* Several fields have become narrower over the years. */
static uint32_t size_of_type(const char *type)
{
    static const struct {
        const char *name;
        uint32_t size;
    } types[] = { { "bool", 1 },    { "u1", 1 },       { "u2", 2 },
                  { "int16_t", 2 }, { "uint16_t", 2 }, { "unsigned short", 2 },
                  { "int", 4 },     { "u4", 4 },       { "uint32_t", 4 } };
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (strcmp(types[i].name, type) == 0)
            return types[i].size;
    return sizeof(uint64_t);
}

static void read_fields(struct runtime *rt, uint64_t entry)
{
    struct hotspot *vm = rt->state;
    struct remote *r = rt->remote;
    uint64_t stride = exported(rt, "StructEntryArrayStride");
    uint64_t owner = exported(rt, "StructEntryTypeNameOffset");
    uint64_t field = exported(rt, "StructEntryFieldNameOffset");
    uint64_t type = exported(rt, "StructEntryTypeStringOffset");
    uint64_t is_static = exported(rt, "StructEntryIsStaticOffset");
    uint64_t offset = exported(rt, "StructEntryOffsetOffset");
    uint64_t address = exported(rt, "StructEntryAddressOffset");
    for (int left = MAX_ENTRIES; left-- && remote_word(r, entry + owner); entry += stride) {
        char name[2 * NAME_BYTES + 2];
        remote_text(r, remote_word(r, entry + owner), name, NAME_BYTES);
        remote_text(r, remote_word(r, entry + field), stpcpy(strchr(name, '\0'), "::"), NAME_BYTES);
        int fact = fact_named(name);
        if (fact < 0)
            continue;
        remote_text(r, remote_word(r, entry + type), name, NAME_BYTES);
        vm->facts[fact].size = size_of_type(name);
        vm->facts[fact].value =
            remote_word(r, entry + (remote_int(r, entry + is_static) ? address : offset));
    }
}

static void read_sizes(struct runtime *rt, uint64_t entry)
{
    struct hotspot *vm = rt->state;
    struct remote *r = rt->remote;
    uint64_t stride = exported(rt, "TypeEntryArrayStride");
    uint64_t type = exported(rt, "TypeEntryTypeNameOffset");
    uint64_t size = exported(rt, "TypeEntrySizeOffset");
    for (int left = MAX_ENTRIES; left-- && remote_word(r, entry + type); entry += stride) {
        char name[NAME_BYTES];
        remote_text(r, remote_word(r, entry + type), name, sizeof name);
        int fact = fact_named(name);
        if (fact >= 0)
            vm->facts[fact].size = vm->facts[fact].value = remote_word(r, entry + size);
    }
}

/* The tables are filled in as the library is loaded, and the version when the machine starts. */
int hotspot_open(struct runtime *rt, struct error *err)
{
    struct hotspot *vm = rt->state;
    memset(vm, 0, sizeof *vm);
    read_fields(rt, exported(rt, "Structs"));
    if (!hotspot_field(rt, 0, MAJOR))
        return error_set(err, EAGAIN, "it has not started yet");
    read_sizes(rt, exported(rt, "Types"));
    remote_text(rt->remote, hotspot_field(rt, 0, RELEASE), rt->version, sizeof rt->version);
    /* Java 8 has the only heap, and calls itself HotSpot 25. */
    vm->major = hotspot_width(rt, ONLY_HEAP) ? 8 : (int)hotspot_field(rt, 0, MAJOR);
    for (int i = 0; i < HOTSPOT_FACT_COUNT; i++)
        if (wanted[i].needed && !vm->facts[i].size)
            return error_set(err, ENOTSUP, "it does not publish %s", wanted[i].names[0]);
    return 0;
}

/* Up to five bytes, each worth 64 times the one before; a byte below 192 is the last. Since Java 20
 * each is stored one higher, so that none is 0. */
uint32_t hotspot_take_number(struct runtime *rt, uint64_t *address)
{
    uint32_t number = 0, raised = ((const struct hotspot *)rt->state)->major >= 20;
    for (int i = 0; i < 5; i++) {
        uint32_t byte = remote_number(rt->remote, (*address)++, 1);
        number += (byte - raised) << 6 * i;
        if (byte < 192)
            break;
    }
    return number;
}
