/* hotspot.c - HotSpot's code and frames. All generated code lies in "blobs" in up to three heaps,
 * each with a map that leads from any address back to the start of its blob. A compiled method
 * ("nmethod") uses rbp as it likes, but its frame has a fixed size. The interpreter is one blob,
 * whose frames have a frame pointer, with their Method below it. */
#include <string.h>

#include "agent/symbols/languages/hotspot_tables.h"

enum {
    MAX_HEAPS = 8,
    MAX_HOPS = 1 << 14,
    FREE_SEGMENT = 0xff,
    MAX_SCOPES = 64,
    MAX_FRAME_WORDS = 1 << 16,
    /* From the interpreter's frame pointer. */
    CALLERS_SP = -8,
    RUNNING_METHOD = -24,
};

enum blob_kind { BLOB_STUB, BLOB_METHOD, BLOB_INTERPRETER };

struct blob {
    uint64_t address, start, size;
    enum blob_kind kind;
    uint32_t function;
};

/* What is remembered of a pc. */
struct site {
    uint64_t start;
    enum blob_kind kind;
    uint32_t frame_size, frame_complete; /* the offset from which the frame is whole */
    struct frame_meaning meaning;
};
_Static_assert(sizeof(struct site) <= REMOTE_MAX_MEMO, "a site is a memo");

/* Each byte of the map says how many segments to go back, until one says none. */
static uint64_t blob_in_heap(struct runtime *rt, uint64_t heap, uint64_t address)
{
    uint64_t memory = heap + hotspot_fact(rt, HEAP_MEMORY);
    uint64_t low = hotspot_field(rt, memory, SPACE_LOW);
    if (address < low || address >= hotspot_field(rt, memory, SPACE_HIGH))
        return 0;
    uint64_t map = hotspot_field(rt, heap + hotspot_fact(rt, HEAP_MAP), SPACE_LOW);
    uint64_t shift = hotspot_field(rt, heap, HEAP_SHIFT) % 32, segment = (address - low) >> shift;
    uint64_t back = 1;
    for (int left = MAX_HOPS; back && left--; segment -= back)
        if ((back = remote_number(rt->remote, map + segment, 1)) == FREE_SEGMENT || back > segment)
            return 0;
    uint64_t block = low + (segment << shift);
    return !back && hotspot_field(rt, block, BLOCK_USED) ? block + hotspot_fact(rt, BLOCK_SIZE) : 0;
}

static uint64_t blob_around(struct runtime *rt, uint64_t address)
{
    if (hotspot_width(rt, ONLY_HEAP))
        return blob_in_heap(rt, hotspot_field(rt, 0, ONLY_HEAP), address);
    uint64_t heaps = hotspot_field(rt, 0, HEAPS), items = hotspot_field(rt, heaps, ARRAY_DATA);
    uint64_t count = hotspot_field(rt, heaps, ARRAY_LENGTH), blob = 0;
    for (uint64_t i = 0; !blob && i < count && i < MAX_HEAPS; i++)
        blob = blob_in_heap(rt, remote_word(rt->remote, items + i * sizeof items), address);
    return blob;
}

/* Some versions keep a pointer to a part, and others its offset from a base. */
static uint64_t part_of(struct runtime *rt, uint64_t blob, enum hotspot_fact part, uint64_t base)
{
    return hotspot_field(rt, blob, part) + (hotspot_width(rt, part) == sizeof base ? 0 : base);
}

static bool find_blob(struct runtime *rt, uint64_t address, struct blob *out)
{
    uint64_t blob = blob_around(rt, address), start = part_of(rt, blob, BLOB_CODE, blob);
    *out = (struct blob){ blob, start, part_of(rt, blob, BLOB_DATA, blob) - start, BLOB_STUB, 0 };
    if (!blob || address - start >= out->size)
        return false;
    char name[128];
    remote_text(rt->remote, hotspot_field(rt, blob, BLOB_NAME), name, sizeof name);
    if (strcmp(name, "nmethod") == 0 || strcmp(name, "native nmethod") == 0) {
        out->kind = BLOB_METHOD;
        out->function = hotspot_function(rt, hotspot_field(rt, blob, NMETHOD_METHOD));
    } else if (*name) {
        out->kind = strcmp(name, "Interpreter") == 0 ? BLOB_INTERPRETER : BLOB_STUB;
        out->function = catalog_add(rt->catalog, (struct catalog_function){ .name = name });
    }
    return out->function;
}

static bool hotspot_find_code(struct runtime *rt, uint64_t address, struct entry_hint hint,
                              struct code_span *out)
{
    (void)hint;
    struct blob blob;
    bool found = find_blob(rt, address, &blob);
    *out = (struct code_span){ blob.start, blob.size, blob.function };
    return found;
}

/* The scope of the first described instruction that ends at or after an offset, or 0. */
static uint32_t scope_at(struct runtime *rt, uint64_t first, uint64_t end, int64_t offset)
{
    uint64_t size = hotspot_fact(rt, PC_SIZE), count = (end - first) / size, low = 0;
    for (uint64_t high = count; low < high;) {
        uint64_t middle = low + (high - low) / 2;
        if ((int32_t)hotspot_field(rt, first + middle * size, PC_OFFSET) < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count ? hotspot_field(rt, first + low * size, PC_SCOPE) : 0;
}

/* A scope starts with its caller's and its method's place among the metadata, counted from 1. Since
 * Java 23 these tables lie outside the blob. */
static void add_inlined(struct runtime *rt, const struct blob *b, int64_t offset,
                        struct frame_meaning *out)
{
    uint64_t blob = b->address, outside = hotspot_field(rt, blob, NMETHOD_IMMUTABLE);
    uint64_t scopes = part_of(rt, blob, NMETHOD_SCOPES, outside ?: blob);
    uint64_t metadata = hotspot_field(rt, blob, BLOB_MUTABLE);
    metadata = (metadata  ? metadata + hotspot_field(rt, blob, BLOB_RELOCATIONS)
                : outside ? b->start + b->size
                          : blob) +
               hotspot_field(rt, blob, NMETHOD_METADATA);
    uint32_t scope =
        scope_at(rt, part_of(rt, blob, NMETHOD_PCS, outside ?: blob),
                 outside ? scopes : part_of(rt, blob, NMETHOD_DEPENDENCIES, blob), offset);
    for (int left = MAX_SCOPES; scope && left--;) {
        uint64_t at = scopes + scope;
        scope = hotspot_take_number(rt, &at);
        uint64_t index = hotspot_take_number(rt, &at) - 1;
        uint32_t function = hotspot_function(rt, remote_word(rt->remote, metadata + 8 * index));
        if (function)
            meaning_add_outer(out, function);
    }
}

static bool find_site(struct runtime *rt, const struct machine_frame *frame, struct site *site)
{
    uint64_t address = frame->pc - !frame->exact_pc;
    struct memo_key key = { address, HOTSPOT_ASKED_PC };
    struct blob b;
    if (remote_recall(rt->remote, key, site, sizeof *site))
        return true;
    if (!find_blob(rt, address, &b))
        return false;
    uint64_t words = hotspot_field(rt, b.address, BLOB_FRAME_WORDS);
    int16_t complete = (int16_t)hotspot_field(rt, b.address, BLOB_FRAME_COMPLETE);
    *site = (struct site){ b.start,
                           b.kind,
                           words < MAX_FRAME_WORDS ? words * 8 : 0,
                           complete < 0 ? 0 : complete,
                           { .offset = address - b.start, .replaces = true } };
    if (b.kind == BLOB_METHOD && address - b.start >= site->frame_complete)
        add_inlined(rt, &b, (int64_t)(address + 1 - b.start), &site->meaning);
    if (site->meaning.functions[0] != b.function) {
        site->meaning.count = 0;
        meaning_add_outer(&site->meaning, b.function);
    }
    enum hotspot_fact witness = b.kind == BLOB_METHOD ? NMETHOD_ID : BLOB_NAME;
    remote_remember(rt->remote, key, b.address + hotspot_fact(rt, witness),
                    hotspot_width(rt, witness), site, sizeof *site);
    return true;
}

/* How much of a method's frame lies below its return address, when it is interrupted in its
 * prologue ("push rbp; sub rsp, N") or its epilogue ("add rsp, N; pop rbp; cmp rsp, [r15 + N];
 * ja; ret"); or -1 if all of it does. */
static int partial_frame(struct runtime *rt, uint64_t pc, const struct site *site)
{
    enum { BEFORE = 24 };
    uint8_t around[BEFORE + 8];
    remote_read(rt->remote, pc - BEFORE, around, sizeof around);
    const uint8_t *at = around + BEFORE;
    if (pc - site->start < site->frame_complete)
        return memmem(around, BEFORE, "\x48\x83\xec", 3) ||
                       memmem(around, BEFORE, "\x48\x81\xec", 3)
                   ? -1
               : at[-1] == 0x55 && at[0] == 0x48 ? 8
                                                 : 0;
    if (at[0] == 0x5d)
        return 8;
    bool polls = at[0] == 0x49 && at[1] == 0x3b && (at[2] & 0x3f) == 0x27;
    return polls || at[0] == 0xc3 || (at[0] == 0x0f && at[1] == 0x87 && at[6] == 0xc3) ? 0 : -1;
}

static bool returns_to_java(struct runtime *rt, uint64_t address)
{
    struct site site;
    return find_site(rt, &(struct machine_frame){ .pc = address }, &site) &&
           (site.kind == BLOB_INTERPRETER || follows_call(rt, address));
}

static uint32_t interpreted_function(struct runtime *rt, const struct machine_frame *frame)
{
    return frame->fp + RUNNING_METHOD < frame->sp
               ? 0
               : hotspot_function(rt, frame_word(rt, frame, frame->fp + RUNNING_METHOD));
}

/* The interpreter lengthens its caller's frame for its local variables, and notes where that ended.
 */
static bool step_interpreted(struct runtime *rt, struct machine_frame *frame)
{
    uint64_t fp = frame->fp, sp = frame_word(rt, frame, fp + CALLERS_SP);
    if (sp <= fp || !interpreted_function(rt, frame))
        return false;
    frame_return(rt, frame, fp + 8);
    frame->fp = frame_word(rt, frame, fp);
    frame->sp = sp;
    return true;
}

static bool hotspot_step(struct runtime *rt, struct machine_frame *frame)
{
    struct site site;
    if (!frame_is_generated(frame, frame->pc) || !find_site(rt, frame, &site))
        return false;
    if (site.kind == BLOB_INTERPRETER)
        return step_interpreted(rt, frame);
    int partial =
        frame->exact_pc && site.kind == BLOB_METHOD ? partial_frame(rt, frame->pc, &site) : -1;
    if (partial >= 0) {
        frame->fp = partial ? frame_word(rt, frame, frame->sp) : frame->fp;
        return frame_return(rt, frame, frame->sp + partial);
    }
    if (!site.frame_size)
        return frame->exact_pc && returns_to_java(rt, frame_word(rt, frame, frame->sp)) &&
               frame_return(rt, frame, frame->sp);
    frame->fp = frame_word(rt, frame, frame->sp + site.frame_size - 16);
    return frame_return(rt, frame, frame->sp + site.frame_size - 8);
}

static void hotspot_explain(struct runtime *rt, const struct machine_frame *frame,
                            struct frame_meaning *out)
{
    struct site site;
    if (!frame_is_generated(frame, frame->pc) || !find_site(rt, frame, &site))
        return;
    uint32_t function = site.kind == BLOB_INTERPRETER ? interpreted_function(rt, frame) : 0;
    *out = function ? (struct frame_meaning){ { function }, 1, .replaces = true } : site.meaning;
}

const struct runtime_kind hotspot_kind = {
    .name = "HotSpot",
    .mark = "gHotSpotVMStructs",
    .shows = "Java methods are shown by name with their callers. Counting shows those that are "
             "compiled, with what was inlined into them, and the rest as Interpreter; --sample "
             "also names those that are inlined or still interpreted",
    .state_size = sizeof(struct hotspot),
    .open = hotspot_open,
    .find_code = hotspot_find_code,
    .step = hotspot_step,
    .explain = hotspot_explain,
};
