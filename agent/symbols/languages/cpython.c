/* cpython.c - CPython keeps its frames in a list on the heap, and one call of the interpreter may
 * run many of them. Since 3.13 it publishes its offsets at the start of _PyRuntime. Those of
 * earlier versions are fixed for each minor version. */
#include "agent/symbols/languages/cpython.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "common/linux/proc.h"

enum { OLDEST = 11, FIRST_PUBLISHING = 13, NEWEST = 15, MAX_THREADS = 1 << 15 };
enum { ASKED_THREAD, ASKED_CODE };

/* Each offset in 3.11 and 3.12, then the word of _Py_DebugOffsets that holds it in later ones. */
/* clang-format off */
#define OFFSETS(X)                              \
    X(INTERPRETERS,      40,  40,   5,  5,  5)  \
    X(INTERPRETER_NEXT,   0,   0,   8,  8,  8)  \
    X(THREADS,           16,  72,   9,  9,  9)  \
    X(THREAD_NEXT,        8,   8,  21, 24, 24)  \
    X(THREAD_ID,        160, 144,  25, 28, 31)  \
    X(CURRENT_FRAME,      8,   0,  23, 26, 26)  \
    X(FRAME_PREVIOUS,    48,   8,  29, 32, 40)  \
    X(FRAME_CODE,        32,   0,  30, 33, 41)  \
    X(FRAME_OWNER,       69,  70,  33, 36, 44)  \
    X(CODE_FILE,        112, 112,  35, 40, 48)  \
    X(CODE_NAME,        128, 128,  37, 42, 50)  \
    X(CODE_LINE,         72,  68,  39, 44, 52)  \
    X(OBJECT_TYPE,        8,   8,  45, 51, 59)  \
    X(TYPE_NAME,         24,  24,  47, 53, 61)  \
    X(STRING_STATE,      32,  32,  68, 78, 90)  \
    X(STRING_LENGTH,     16,  16,  69, 79, 91)  \
    X(ASCII_SIZE,        48,  40,  70, 80, 92)
/* clang-format on */
#define OFFSET_NAME(name, ...) name,
#define OFFSET_ROW(name, ...) { __VA_ARGS__ },
enum offset { OFFSETS(OFFSET_NAME) OFFSET_COUNT };
static const uint8_t offsets[OFFSET_COUNT][NEWEST - OLDEST + 1] = { OFFSETS(OFFSET_ROW) };

enum {
    CFRAME = 56, /* of a thread's state, before 3.13 */
    CFRAME_PREVIOUS_3_11 = 16,
    FRAME_IS_ENTRY_3_11 = 68,
    VERSION_AFTER_LINE = 24, /* in a code object */
    FREE_THREADED_WORD = 2,
    MAX_OFFSET = 1 << 20,
};

struct cpython {
    int minor;
    uint64_t runtime;
    uint32_t at[OFFSET_COUNT];
    int kind_shift; /* in the state of a string */
};

static int read_published(struct runtime *rt, struct cpython *py, struct error *err)
{
    char cookie[8];
    remote_read(rt->remote, py->runtime, cookie, sizeof cookie);
    bool sound = memcmp(cookie, "xdebugpy", sizeof cookie) == 0;
    for (size_t i = 0; i < OFFSET_COUNT; i++) {
        uint64_t offset = remote_word(rt->remote, py->runtime + sizeof offset * py->at[i]);
        sound &= offset < MAX_OFFSET;
        py->at[i] = offset;
    }
    if (py->minor >= 14 && remote_word(rt->remote, py->runtime + 8ul * FREE_THREADED_WORD))
        py->kind_shift = 8;
    if (!sound || py->at[CODE_LINE] >= py->at[CODE_FILE] ||
        py->at[CODE_FILE] >= py->at[CODE_NAME] || py->at[STRING_STATE] >= py->at[ASCII_SIZE])
        return error_set(err, ENOTSUP, "its debug offsets are not laid out as in its releases");
    return 0;
}

static int cpython_open(struct runtime *rt, struct error *err)
{
    struct cpython *py = rt->state;
    uint64_t symbol = rt->find(rt, "Py_Version"), version = remote_word(rt->remote, symbol);
    if (symbol && !version)
        return error_set(err, EAGAIN, "its memory cannot be read");
    if (!symbol)
        return error_set(err, ENOTSUP, "it is older than 3.%d", OLDEST);
    int major = (uint8_t)(version >> 24);
    *py = (struct cpython){ (uint8_t)(version >> 16), rt->find(rt, "_PyRuntime"), .kind_shift = 2 };
    snprintf(rt->version, sizeof rt->version, "%d.%d.%d", major, py->minor,
             (uint8_t)(version >> 8));
    if (major != 3 || py->minor < OLDEST || py->minor > NEWEST || !py->runtime)
        return error_set(err, ENOTSUP, "this livegrind knows the frames of 3.%d to 3.%d", OLDEST,
                         NEWEST);
    for (size_t i = 0; i < OFFSET_COUNT; i++)
        py->at[i] = offsets[i][py->minor - OLDEST];
    return py->minor < FIRST_PUBLISHING ? 0 : read_published(rt, py, err);
}

struct cpython_frames cpython_frames(const struct runtime *rt)
{
    const struct cpython *py = rt->state;
    bool has_versions = py->minor > OLDEST;
    return (struct cpython_frames){
        .cframe = py->minor < FIRST_PUBLISHING ? CFRAME : 0,
        .current_frame = py->at[CURRENT_FRAME],
        .previous = py->at[FRAME_PREVIOUS],
        .code = py->at[FRAME_CODE],
        .owner = py->at[FRAME_OWNER],
        .stamp = py->at[CODE_LINE] + (has_versions ? VERSION_AFTER_LINE : 0),
        .marks = { has_versions ? 0 : py->at[CODE_FILE], has_versions ? 0 : py->at[CODE_NAME] },
    };
}

static uint64_t field(struct runtime *rt, uint64_t object, enum offset offset)
{
    return remote_word(rt->remote, object + ((const struct cpython *)rt->state)->at[offset]);
}

/* The characters follow the header, which is longer unless they are all ASCII. An instance of a
 * subclass of str points to them from there. */
static void read_string(struct runtime *rt, uint64_t string, struct buffer *out)
{
    enum { COMPACT = 8, ASCII = 16 };
    const struct cpython *py = rt->state;
    uint64_t state = field(rt, string, STRING_STATE) >> py->kind_shift, width = state & 7;
    uint64_t characters = string + py->at[ASCII_SIZE];
    if (!(state & COMPACT) || !(state & ASCII))
        characters += py->minor == OLDEST ? 24 : 16;
    if (!(state & COMPACT))
        characters = remote_word(rt->remote, characters);
    if (width == 1 || width == 2 || width == 4)
        remote_characters(rt->remote, characters, field(rt, string, STRING_LENGTH), width, out);
}

static uint32_t name_code(struct runtime *rt, uint64_t code)
{
    char type[8];
    remote_text(rt->remote, field(rt, field(rt, code, OBJECT_TYPE), TYPE_NAME), type, sizeof type);
    int32_t line = (int32_t)field(rt, code, CODE_LINE);
    if (strcmp(type, "code") != 0 || line <= 0)
        return 0;
    struct buffer name = { 0 }, file = { 0 };
    read_string(rt, field(rt, code, CODE_NAME), &name);
    read_string(rt, field(rt, code, CODE_FILE), &file);
    struct catalog_function f = { LANGUAGE_PYTHON, name.data, file.data, line };
    uint32_t function = name.size ? catalog_add(rt->catalog, f) : 0;
    buffer_free(&name);
    buffer_free(&file);
    return function;
}

uint32_t cpython_function(struct runtime *rt, uint64_t code)
{
    const struct cpython *py = rt->state;
    struct memo_key key = { code &= ~(uint64_t)CPYTHON_CODE_TAG_BITS, ASKED_CODE };
    uint32_t function;
    if (remote_recall(rt->remote, key, &function, sizeof function))
        return function;
    function = name_code(rt, code);
    /* In 3.11 a new code object may be like a freed one to the bit, so nothing is its witness. */
    if (py->minor > OLDEST)
        remote_remember(rt->remote, key, code + py->at[CODE_LINE],
                        py->at[CODE_NAME] + 8 - py->at[CODE_LINE], &function, sizeof function);
    return function;
}

static uint64_t current_frame(struct runtime *rt, uint64_t thread)
{
    uint32_t cframe = cpython_frames(rt).cframe;
    return field(rt, cframe ? remote_word(rt->remote, thread + cframe) : thread, CURRENT_FRAME);
}

static bool runs_python(struct runtime *rt, uint64_t thread)
{
    uint64_t frame = current_frame(rt, thread);
    return frame && (field(rt, frame, FRAME_PREVIOUS) ||
                     (uint8_t)field(rt, frame, FRAME_OWNER) < CPYTHON_OWNER_SHIM);
}

/* The id that a thread has inside its own namespace. */
static uint64_t inner_id(pid_t tid)
{
    char ids[256] = "";
    proc_status_field(tid, "NSpid", ids, sizeof ids);
    const char *last = strrchr(ids, '\t');
    return last ? strtoul(last, NULL, 10) : (uint64_t)tid;
}

/* A thread has a state in each interpreter that it has entered. The newest is listed first. */
uint64_t cpython_state_with_id(struct runtime *rt, uint64_t id)
{
    const struct cpython *py = rt->state;
    uint64_t interpreter = field(rt, py->runtime, INTERPRETERS);
    for (int left = MAX_THREADS; interpreter && left-- > 0;
         interpreter = field(rt, interpreter, INTERPRETER_NEXT))
        for (uint64_t thread = field(rt, interpreter, THREADS); thread && left-- > 0;
             thread = field(rt, thread, THREAD_NEXT))
            if (field(rt, thread, THREAD_ID) == id && runs_python(rt, thread))
                return thread;
    return 0;
}

uint64_t cpython_thread_state(struct runtime *rt, pid_t tid)
{
    const struct cpython *py = rt->state;
    struct memo_key key = { tid, ASKED_THREAD };
    uint64_t thread;
    if (!field(rt, field(rt, py->runtime, INTERPRETERS), INTERPRETER_NEXT) &&
        remote_recall(rt->remote, key, &thread, sizeof thread) && runs_python(rt, thread))
        return thread;
    if ((thread = cpython_state_with_id(rt, inner_id(tid))))
        remote_remember(rt->remote, key, thread + py->at[THREAD_ID], sizeof(uint64_t), &thread,
                        sizeof thread);
    return thread;
}

/* The frames that one call of the interpreter runs end with something that lies in that call's own
 * machine frame: its shim, or in 3.11 its C frame. */
size_t cpython_list_frames(struct runtime *rt, uint64_t thread, struct heap_frame *out)
{
    const struct cpython *py = rt->state;
    uint64_t frame = current_frame(rt, thread);
    uint64_t cframe = py->minor == OLDEST ? remote_word(rt->remote, thread + CFRAME) : 0;
    size_t count = 0, anchored = 0;
    for (int left = 2 * MAX_HEAP_FRAMES; thread && frame && left-- && count < MAX_HEAP_FRAMES;
         frame = field(rt, frame, FRAME_PREVIOUS)) {
        bool is_shim = (uint8_t)field(rt, frame, FRAME_OWNER) >= CPYTHON_OWNER_SHIM;
        uint32_t function = is_shim ? 0 : cpython_function(rt, field(rt, frame, FRAME_CODE));
        if (function)
            out[count++] = (struct heap_frame){ cframe ?: UINT64_MAX, function, frame };
        while (is_shim && anchored < count)
            out[anchored++].anchor = frame;
        if (cframe && remote_number(rt->remote, frame + FRAME_IS_ENTRY_3_11, 1))
            cframe = remote_word(rt->remote, cframe + CFRAME_PREVIOUS_3_11);
    }
    return count;
}

static size_t cpython_heap_frames(struct runtime *rt, pid_t tid, struct heap_frame *out)
{
    return cpython_list_frames(rt, cpython_thread_state(rt, tid), out);
}

/* With -X perf, each function is entered through a copy of a few instructions, a trampoline. The
 * first puts one word on the stack, and the last but one takes it off. An endbr64 may lead. */
static const struct trampoline {
    const char *code;
    bool saves_rbp; /* in that word */
} trampolines[] = {
    { "\x48\x83\xec\x08\xff\xd1\x48\x83\xc4\x08\xc3", false }, /* sub, call *%rcx, add, ret */
    { "\x55\x48\x89\xe5\xff\xd1\x5d\xc3", true },              /* push, mov, call *%rcx, pop, ret */
};

/* The trampoline that a frame is in, or NULL, and whether its word is on the stack there. */
static const struct trampoline *find_trampoline(struct runtime *rt,
                                                const struct machine_frame *frame, bool *has_word)
{
    enum { ENDBR64_SIZE = 4, LONGEST = 11 };
    const uint32_t endbr64 = 0xfa1e0ff3;
    if (!frame_is_generated(frame, frame->pc))
        return NULL;
    uint64_t pc = frame->pc;
    if (remote_number(rt->remote, pc, ENDBR64_SIZE) == endbr64)
        pc += ENDBR64_SIZE;
    for (const struct trampoline *t = trampolines; t < trampolines + COUNT_OF(trampolines); t++)
        for (size_t at = 0, size = strlen(t->code); at < size; at++) {
            char code[LONGEST];
            remote_read(rt->remote, pc - at, code, size);
            *has_word = at > 0 && at < size - 1;
            if (memcmp(code, t->code, size) == 0)
                return t;
        }
    return NULL;
}

static bool cpython_step(struct runtime *rt, struct machine_frame *frame)
{
    bool has_word;
    const struct trampoline *t = find_trampoline(rt, frame, &has_word);
    if (t && t->saves_rbp && has_word)
        frame->fp = frame_word(rt, frame, frame->sp);
    return t && frame_return(rt, frame, frame->sp + (has_word ? sizeof frame->sp : 0));
}

static void cpython_explain(struct runtime *rt, const struct machine_frame *frame,
                            struct frame_meaning *out)
{
    bool has_word;
    out->replaces = find_trampoline(rt, frame, &has_word) != NULL;
}

const struct runtime_kind cpython_kind = {
    .name = "CPython",
    .mark = "PyEval_EvalCode",
    .shows = "Python functions are shown with their file and first line, between the C functions "
             "that run them; the lines inside a Python function are not told apart",
    .state_size = sizeof(struct cpython),
    .open = cpython_open,
    .step = cpython_step,
    .explain = cpython_explain,
    .heap_frames = cpython_heap_frames,
};
