/* v8.c - V8's code and frames. Instructions lie in heap objects, so the header of those around an
 * address is found by looking backwards from it. Every frame has a frame pointer, below which a
 * JavaScript function keeps its context and its closure, and any other frame an even marker.
 *
 *   until V8 11.1   [Code | instructions]
 *   since           [InstructionStream | instructions] <--> Code
 *
 * Optimized code names its function in its deoptimization data. Baseline code and the interpreter
 * do not: there only the closure tells. */
#include <string.h>
#include <sys/param.h>

#include "agent/symbols/languages/v8_heap.h"

enum {
    HEADER_ALIGNMENT = 16,
    PAGE_BYTES = 4096,
    MAX_CODE_BYTES = 1 << 20,
    MAX_POSITION_BYTES = 1 << 16,
    KIND_REGEXP = 3,
    SHARED_DATA = 8, /* of a SharedFunctionInfo: its bytecode, or else its baseline code */
    INLINING_BYTES = 16,
    FIRST_MAJOR_WITH_FLAG_BITS = 14,
};

struct code {
    uint64_t header, object, start, size;
};

/* What is remembered of a pc. */
struct site {
    uint64_t start, object;
    struct frame_meaning meaning; /* without functions where only the closure can tell */
};
_Static_assert(sizeof(struct site) <= REMOTE_MAX_MEMO, "a site is a memo");

static bool read_code(struct runtime *rt, uint64_t header, struct code *out)
{
    bool streams = v8_fact(rt, V8_STREAM_TYPE);
    uint64_t object = streams ? v8_field(rt, header + 1, 8) : header + 1;
    *out = (struct code){ header, object,
                          streams ? v8_field(rt, object, v8_fact(rt, V8_CODE_START))
                                  : header + v8_fact(rt, V8_CODE_HEADER),
                          (uint32_t)v8_field(rt, object, v8_fact(rt, V8_CODE_SIZE)) };
    return v8_type(rt, object) == v8_fact(rt, V8_CODE_TYPE) && out->size <= MAX_CODE_BYTES &&
           out->start - header <= PAGE_BYTES &&
           (!streams || v8_field(rt, object, v8_fact(rt, V8_CODE_STREAM)) == header + 1);
}

static bool starts_header(struct runtime *rt, uint64_t address, uint64_t word)
{
    struct v8 *v8 = rt->state;
    if (word != v8->header_map && (word % 8 != 1 || word >> 47 || word < PAGE_BYTES))
        return false;
    if (v8_type(rt, address + 1) != (v8_fact(rt, V8_STREAM_TYPE) ?: v8_fact(rt, V8_CODE_TYPE)))
        return false;
    v8->header_map = word;
    return true;
}

/* A search that meets no header at all is long, so its page is remembered as not the heap's. */
static bool find_code(struct runtime *rt, uint64_t address, struct code *out)
{
    uint64_t words[PAGE_BYTES / sizeof(uint64_t)], end = address - address % HEADER_ALIGNMENT;
    struct memo_key page = { address - address % PAGE_BYTES, V8_ASKED_PAGE };
    if (remote_recall(rt->remote, page, words, 0))
        return false;
    for (uint64_t start; address - end < MAX_CODE_BYTES; end = start - HEADER_ALIGNMENT) {
        start = end - end % PAGE_BYTES;
        if (!remote_read(rt->remote, start, words, end + 8 - start))
            break;
        for (uint64_t at = end; at >= start; at -= HEADER_ALIGNMENT)
            if (starts_header(rt, at, words[(at - start) / 8]) && read_code(rt, at, out))
                return address - out->start < out->size;
    }
    if (address - end > PAGE_BYTES)
        remote_remember(rt->remote, page, page.address, 64, words, 0);
    return false;
}

static int64_t deopt_offset(struct runtime *rt)
{
    return v8_fact(rt, V8_CODE_WRAPPER) ? 8 : 16;
}

static uint64_t deopt_item(struct runtime *rt, const struct code *code, enum v8_fact index)
{
    return v8_array_item(rt, v8_field(rt, code->object, deopt_offset(rt)), v8_fact(rt, index));
}

static int kind_of(struct runtime *rt, const struct code *code)
{
    return (int)v8_field(rt, code->object, v8_fact(rt, V8_CODE_FLAGS)) & v8_fact(rt, V8_KIND_MASK);
}

/* 0 where only the closure can tell. */
static uint32_t function_of(struct runtime *rt, const struct code *code)
{
    if (kind_of(rt, code) == KIND_REGEXP)
        return catalog_add(rt->catalog,
                           (struct catalog_function){ .name = "(regular expression)" });
    if (kind_of(rt, code) <= v8_fact(rt, V8_KIND_BASELINE))
        return 0;
    uint64_t shared = deopt_item(rt, code, V8_DEOPT_SHARED);
    return v8_function(rt, shared) ?: v8_function(rt, v8_field(rt, shared, 8)); /* in a wrapper */
}

static uint64_t take_number(const uint8_t **at, const uint8_t *end)
{
    uint64_t number = 0;
    for (int shift = 0; *at < end && shift < 64; shift += 7) {
        number |= (uint64_t)(**at & 0x7f) << shift;
        if (!(*(*at)++ & 0x80))
            break;
    }
    return number;
}

/* The source position of an instruction, from a table of differences. The low bits of the first of
 * each pair are flags; so is its sign in older versions, which comes to the same. */
static uint64_t position_at(struct runtime *rt, const struct code *code, uint64_t offset)
{
    int flag_bits = ((struct v8 *)rt->state)->major >= FIRST_MAJOR_WITH_FLAG_BITS ? 2 : 1;
    uint64_t table = v8_field(rt, code->object, deopt_offset(rt) + 8), position = 0, reached = 0;
    uint8_t bytes[MAX_POSITION_BYTES];
    size_t size = MIN(v8_array_length(rt, table), sizeof bytes);
    remote_read(rt->remote, table - 1 + v8_fact(rt, V8_ARRAY_DATA), bytes, size);
    for (const uint8_t *at = bytes, *end = bytes + size; at < end;) {
        if ((reached += take_number(&at, end) >> flag_bits) > offset)
            break;
        uint64_t zigzag = take_number(&at, end);
        position += zigzag >> 1 ^ -(zigzag & 1);
    }
    return position;
}

/* A position says which inlined call it is in, counted from 1. Each of those has the position of
 * its call, and its function's place among the literals or -1 for the outermost. */
static void add_inlined(struct runtime *rt, const struct code *code, uint64_t offset,
                        uint32_t outermost, struct frame_meaning *out)
{
    uint64_t calls = deopt_item(rt, code, V8_DEOPT_INLININGS);
    uint64_t literals = deopt_item(rt, code, V8_DEOPT_LITERALS);
    uint32_t limit = v8_array_length(rt, calls) / INLINING_BYTES;
    uint64_t position = limit ? position_at(rt, code, offset) : 0;
    for (uint32_t number; (number = (uint16_t)(position >> 31)) && number <= limit;) {
        limit = number - 1;
        int64_t call = v8_fact(rt, V8_ARRAY_DATA) + (int64_t)limit * INLINING_BYTES;
        int32_t literal = (int32_t)v8_field(rt, calls, call + 8);
        uint32_t function =
            literal < 0 ? outermost : v8_function(rt, v8_array_item(rt, literals, literal));
        if (function)
            meaning_add_outer(out, function);
        position = v8_field(rt, calls, call);
    }
}

static bool find_site(struct runtime *rt, uint64_t address, struct site *site)
{
    struct memo_key key = { address, V8_ASKED_PC };
    struct code code;
    if (remote_recall(rt->remote, key, site, sizeof *site))
        return true;
    if (!find_code(rt, address, &code))
        return false;
    *site = (struct site){ code.start, code.object, { .offset = address - code.start } };
    uint32_t function = function_of(rt, &code);
    if (function) {
        add_inlined(rt, &code, address - code.start, function, &site->meaning);
        meaning_add_outer(&site->meaning, function);
    }
    remote_remember(rt->remote, key, code.header, 32, site, sizeof *site);
    return true;
}

/* The function of a closure, if this is its baseline code. */
static uint32_t baseline_function(struct runtime *rt, uint64_t closure, uint64_t code)
{
    uint64_t shared = v8_shared_of(rt, closure);
    return v8_field(rt, shared, SHARED_DATA) == code ? v8_function(rt, shared) : 0;
}

static bool v8_find_code(struct runtime *rt, uint64_t address, struct entry_hint hint,
                         struct code_span *out)
{
    struct code code;
    if (!find_code(rt, address, &code))
        return false;
    uint64_t in_frame = remote_word(rt->remote, hint.rbp + v8_fact(rt, V8_FRAME_FUNCTION));
    uint32_t function = function_of(rt, &code) ?: baseline_function(rt, hint.rdi, code.object);
    function = function ?: baseline_function(rt, in_frame, code.object);
    if (!function && address == code.start && kind_of(rt, &code) > v8_fact(rt, V8_KIND_BASELINE))
        function = v8_function(rt, v8_shared_of(rt, hint.rdi)); /* it cannot be deoptimized */
    *out = (struct code_span){ code.start, code.size, function };
    return function;
}

static uint64_t slot(struct runtime *rt, const struct machine_frame *frame, enum v8_fact offset)
{
    return frame_word(rt, frame, frame->fp + v8_fact(rt, offset));
}

/* The function that owns the frame pointer. A young closure may have been moved and overwritten
 * since the stack was copied, so it is remembered by its bytecode, which is old. */
static uint32_t frame_function(struct runtime *rt, const struct machine_frame *frame)
{
    if (!frame->fp || !(slot(rt, frame, V8_FRAME_CONTEXT) & 1))
        return 0;
    struct memo_key key = { slot(rt, frame, V8_FRAME_BYTECODE), V8_ASKED_BYTECODE };
    uint32_t function;
    if (remote_recall(rt->remote, key, &function, sizeof function))
        return function;
    uint64_t shared = v8_shared_of(rt, slot(rt, frame, V8_FRAME_FUNCTION));
    function = v8_function(rt, shared);
    if (!function || v8_type(rt, key.address) != v8_fact(rt, V8_BYTECODE_TYPE))
        return function;
    uint64_t data = v8_field(rt, shared, SHARED_DATA);
    if (data != key.address && v8_field(rt, data, deopt_offset(rt)) != key.address)
        return 0;
    remote_remember(rt->remote, key, shared - 1, 32, &function, sizeof function);
    return function;
}

/* Before "push rbp; mov rbp, rsp" and after "pop rbp", where the return address lies; else 0.
 * Baseline code has a builtin build its frame, by its first call. */
static uint64_t frameless_return(struct runtime *rt, const struct machine_frame *frame,
                                 const struct site *site)
{
    enum { BASELINE_PROLOGUE = 20, EPILOGUE = 12 };
    char code[64];
    uint64_t offset = frame->pc - site->start;
    if (offset < sizeof code && remote_read(rt->remote, site->start, code, sizeof code)) {
        const char *push = memmem(code, sizeof code, "\x55\x48\x89\xe5", 4);
        if (push ? code + offset <= push + 1 : !site->meaning.count && offset < BASELINE_PROLOGUE)
            return frame->sp + (push && code + offset == push + 1 ? 8 : 0);
    }
    remote_read(rt->remote, frame->pc - EPILOGUE, code, EPILOGUE + 1);
    const char *pop = memmem(code, EPILOGUE, "\x48\x8b\xe5\x5d", 4);
    return pop && follows_call(rt, frame_word(rt, frame, frame->sp)) ? frame->sp : 0;
}

/* Only the innermost frame can lack a frame pointer of its own. If it is a builtin, the top of the
 * stack is a return address into the code that the frame pointer belongs to. */
static bool v8_step(struct runtime *rt, struct machine_frame *frame)
{
    struct site site;
    if (!frame->exact_pc)
        return false;
    if (frame_is_generated(frame, frame->pc) && find_site(rt, frame->pc, &site)) {
        uint64_t at = frameless_return(rt, frame, &site);
        return at && frame_return(rt, frame, at);
    }
    uint64_t top = frame_word(rt, frame, frame->sp);
    uint32_t owner = frame_function(rt, frame);
    return owner && frame_is_generated(frame, top) && follows_call(rt, top) &&
           find_site(rt, top - 1, &site) && site.meaning.functions[0] == owner &&
           frame_return(rt, frame, frame->sp);
}

static void v8_explain(struct runtime *rt, const struct machine_frame *frame,
                       struct frame_meaning *out)
{
    struct site site;
    bool compiled =
        frame_is_generated(frame, frame->pc) && find_site(rt, frame->pc - !frame->exact_pc, &site);
    if (compiled)
        *out = site.meaning;
    uint32_t function = out->count ? 0 : frame_function(rt, frame);
    if (function)
        meaning_add_outer(out, function);
    out->replaces = compiled;
}

const struct runtime_kind v8_kind = {
    .name = "V8",
    .mark = "_ZN2v88internal7Version6major_E",
    .shows = "JavaScript functions are shown by name with their callers. Counting shows those that "
             "are compiled, with what was inlined into them; --sample also names those that are "
             "inlined or still interpreted. WebAssembly has no names",
    .state_size = sizeof(struct v8),
    .open = v8_heap_open,
    .close = v8_heap_close,
    .find_code = v8_find_code,
    .step = v8_step,
    .explain = v8_explain,
};
