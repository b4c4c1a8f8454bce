/* unwind.c - the reader boils call-frame information down to one rule for each address, and the
 * rules are kept. So this file parses nothing, and a stack seen before needs no other process. */
#include "agent/symbols/unwind.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ucontext.h>
#include <unistd.h>

#include "agent/symbols/addresses.h"
#include "agent/symbols/image.h"
#include "agent/symbols/runtimes.h"

enum {
    WINDOW_BYTES = 8192,
    RULES_AT_ONCE = 64,
    MAX_RULES = 1 << 16, /* of one object; then they are forgotten, and fetched again */
    SEARCH_WORDS = 512,
};

struct code_range {
    uint64_t start, end, bias;
    struct image *image;
};

struct unwinder {
    struct symbols *symbols;
    VECTOR(struct code_range) code;
    int memory_fd;
    pid_t tid;
    bool has_runtime;

    struct process_runtimes *runtimes; /* during a walk, if it has any */
    const struct thread_snapshot *snapshot;
    uint64_t window_start; /* the piece of the stack that was read last */
    size_t window_size;
    char window[WINDOW_BYTES];
};

struct registers {
    uint64_t value[DWARF_REGISTERS + 1]; /* and the CFA */
    uint32_t known;
    bool exact_pc; /* else it is a return address, which may lie just past its function */
};

static const struct code_range *find_code(const struct unwinder *u, uint64_t address)
{
    size_t below =
        addresses_below(u->code.items, u->code.count, sizeof *u->code.items, address + 1);
    return below && address < u->code.items[below - 1].end ? &u->code.items[below - 1] : NULL;
}

static void insert_code(struct unwinder *u, struct code_range range)
{
    size_t at = addresses_below(u->code.items, u->code.count, sizeof range, range.start);
    vector_reserve(&u->code, u->code.count + 1);
    memmove(&u->code.items[at + 1], &u->code.items[at], (u->code.count++ - at) * sizeof range);
    u->code.items[at] = range;
}

static void remove_code(struct unwinder *u, uint64_t start, uint64_t end)
{
    struct code_range above = { 0 };
    size_t kept = 0;
    for (size_t i = 0; i < u->code.count; i++) {
        struct code_range range = u->code.items[i];
        if (range.start < end && range.end > end)
            above = (struct code_range){ end, range.end, range.bias, range.image };
        if (range.start < end && range.end > start)
            range.end = start;
        if (range.start < range.end)
            u->code.items[kept++] = range;
    }
    u->code.count = kept;
    if (above.image)
        insert_code(u, above);
}

void unwinder_add(struct unwinder *u, pid_t tid, const struct mapping *m)
{
    if (!(m->protection & PROT_EXEC) || strcmp(m->path, "[vsyscall]") == 0)
        return;
    const struct code_range *known = find_code(u, m->start);
    if (known && known->end >= m->end && known->image->object.generated && !m->inode)
        return; /* a JIT compiler has flipped a protection */
    struct code_range range = { .start = m->start, .end = m->end };
    range.image = symbols_image(u->symbols, symbols_open(u->symbols, tid, m, &range.bias)->number);
    u->has_runtime |= range.image->object.has_runtime;
    if (u->code.count && u->code.items[u->code.count - 1].end > m->start)
        remove_code(u, m->start, m->end);
    insert_code(u, range);
}

struct unwinder *unwinder_new(struct symbols *symbols, pid_t tid, const struct maps *maps)
{
    struct unwinder *u = xcalloc(1, sizeof *u);
    u->symbols = symbols;
    u->tid = tid;
    for (size_t i = 0; i < maps->list.count; i++)
        unwinder_add(u, tid, &maps->list.items[i]);
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/mem", tid);
    u->memory_fd = open(path, O_RDONLY | O_CLOEXEC); /* outlives that thread */
    return u;
}

struct unwinder *unwinder_fork(const struct unwinder *u, pid_t child)
{
    struct unwinder *copy = unwinder_new(u->symbols, child, &(struct maps){ 0 });
    for (size_t i = 0; i < u->code.count; i++)
        vector_push(&copy->code, u->code.items[i]);
    copy->has_runtime = u->has_runtime;
    return copy;
}

void unwinder_offer_memory(struct unwinder *u, int memory_fd)
{
    if (u->memory_fd < 0)
        u->memory_fd = fcntl(memory_fd, F_DUPFD_CLOEXEC, 0);
}

void unwinder_free(struct unwinder *u)
{
    if (!u)
        return;
    if (u->memory_fd >= 0)
        close(u->memory_fd);
    vector_free(&u->code);
    free(u);
}

bool unwinder_has_runtime(const struct unwinder *u)
{
    return u->has_runtime;
}

bool unwinder_place(const struct unwinder *u, uint64_t address, const struct object **object,
                    struct place *place)
{
    const struct code_range *code = find_code(u, address);
    if (!code)
        return false;
    *object = &code->image->object;
    *place = (struct place){ code->image->object.number, address - code->bias };
    return true;
}

bool unwinder_data_place(const struct unwinder *u, uint64_t address, const struct object **object,
                         struct place *place)
{
    for (const struct code_range *code = u->code.items; code < u->code.items + u->code.count;
         code++)
        if (object_holds(&code->image->object, address - code->bias)) {
            *object = &code->image->object;
            *place = (struct place){ code->image->object.number, address - code->bias };
            return true;
        }
    return false;
}

static bool copy_word(const void *bytes, uint64_t start, size_t size, uint64_t address,
                      uint64_t *word)
{
    if (size < sizeof *word || address - start > size - sizeof *word)
        return false;
    memcpy(word, (const char *)bytes + (address - start), sizeof *word);
    return true;
}

/* Only from what has been read already. */
static bool peek_word(const struct unwinder *u, uint64_t address, uint64_t *word)
{
    const struct thread_snapshot *s = u->snapshot;
    return copy_word(s->stack, s->regs->rsp, s->stack_size, address, word) ||
           copy_word(u->window, u->window_start, u->window_size, address, word);
}

static bool read_word(struct unwinder *u, uint64_t address, uint64_t *word)
{
    if (peek_word(u, address, word))
        return true;
    if (u->snapshot->moved_on)
        return false;
    u->window_start = address & ~UINT64_C(255); /* a frame's registers are not read in order */
    ssize_t got = pread(u->memory_fd, u->window, sizeof u->window, (off_t)u->window_start);
    u->window_size = got < 0 ? 0 : got;
    return peek_word(u, address, word);
}

/* Asks for the rule of one address, and with it for those of the words further up the stack that
 * may be return addresses into the same object: one exchange then serves many frames. */
static void fetch_rules(struct unwinder *u, const struct code_range *code, uint64_t address,
                        uint64_t rsp)
{
    struct memo *known = &code->image->memos[ASK_RULE];
    if (known->index.count > MAX_RULES)
        memo_forget(known);
    struct buffer keys = { 0 };
    uint64_t word;
    read_word(u, rsp, &word);
    word = address + 1;
    for (size_t count = 0; count < RULES_AT_ONCE; rsp += sizeof word) {
        uint64_t linked = word - 1 - code->bias;
        if (word > code->start && word <= code->end &&
            !memo_find(u->symbols, code->image, ASK_RULE, WIRE_ITEM(linked)).bytes &&
            !(count && memmem(keys.data, keys.size, &linked, sizeof linked))) {
            wire_put(&keys, WIRE_ITEM(linked));
            count++;
        }
        if (!peek_word(u, rsp, &word))
            break;
    }
    code->image->rules_failed = !memo_fetch(u->symbols, code->image, ASK_RULE, &keys);
    buffer_free(&keys);
}

static struct wire_rule find_rule(struct unwinder *u, const struct registers *r)
{
    uint64_t address = r->value[DWARF_RIP] - !r->exact_pc;
    const struct code_range *code = find_code(u, address);
    struct wire_rule rule = { RULE_NONE };
    if (!code || code->image->object.generated)
        return rule;
    struct symbols *s = u->symbols;
    uint64_t linked = address - code->bias;
    pthread_mutex_lock(&s->unwinding);
    struct wire_item value = memo_find(s, code->image, ASK_RULE, WIRE_ITEM(linked));
    if (!value.bytes && !code->image->rules_failed) {
        fetch_rules(u, code, address, r->value[DWARF_RSP]);
        value = memo_find(s, code->image, ASK_RULE, WIRE_ITEM(linked));
    }
    const struct wire_rule *found = wire_take_bytes(&value, 1, sizeof *found);
    if (found)
        rule = *found;
    pthread_mutex_unlock(&s->unwinding);
    return rule;
}

static bool is_known(const struct registers *r, unsigned number)
{
    return number <= DWARF_CFA && (r->known >> number & 1);
}

static void set_register(struct registers *r, unsigned number, uint64_t value)
{
    r->value[number] = value;
    r->known |= 1u << number;
}

static bool evaluate(struct unwinder *u, const struct registers *r, struct wire_value v,
                     uint64_t *result)
{
    if (v.kind == VALUE_UNKNOWN || !is_known(r, v.base))
        return false;
    *result = r->value[v.base] + (int64_t)v.offset;
    if (v.kind == VALUE_LOAD && !read_word(u, *result, result))
        return false;
    *result += (int64_t)v.addend;
    return true;
}

static bool step_by_rule(struct unwinder *u, struct registers frame, const struct wire_rule *rule,
                         struct registers *caller)
{
    static const uint8_t saved[] = WIRE_SAVED_REGISTERS;
    uint64_t value;
    if (!evaluate(u, &frame, rule->cfa, &value))
        return false;
    set_register(&frame, DWARF_CFA, value);
    *caller = (struct registers){ 0 };
    set_register(caller, DWARF_RSP, value);
    for (size_t i = 0; i < COUNT_OF(saved); i++) {
        struct wire_value v = rule->saved[i];
        /* Compilers do not describe the pops of an epilogue: a slot below rsp has been restored,
         * and is not in a copy of the stack. */
        bool popped = i > 0 && v.kind == VALUE_LOAD && v.base == DWARF_CFA &&
                      frame.value[DWARF_CFA] + (int64_t)v.offset < frame.value[DWARF_RSP];
        if (evaluate(u, &frame, v, &value))
            set_register(caller, saved[i], value);
        else if (popped && is_known(&frame, saved[i]))
            set_register(caller, saved[i], frame.value[saved[i]]);
    }
    return is_known(caller, DWARF_RIP) && caller->value[DWARF_RSP] >= frame.value[DWARF_RSP];
}

/* At a handler's return address, rsp points to the kernel's ucontext. */
static bool step_by_context(struct unwinder *u, struct registers *r)
{
    static const uint8_t slots[DWARF_REGISTERS] = { REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI,
                                                    REG_RDI, REG_RBP, REG_RSP, REG_R8,  REG_R9,
                                                    REG_R10, REG_R11, REG_R12, REG_R13, REG_R14,
                                                    REG_R15, REG_RIP };
    uint64_t context = r->value[DWARF_RSP] + offsetof(ucontext_t, uc_mcontext.gregs);
    *r = (struct registers){ .known = (1u << DWARF_REGISTERS) - 1, .exact_pc = true };
    for (size_t i = 0; i < DWARF_REGISTERS; i++)
        if (!read_word(u, context + slots[i] * sizeof(greg_t), &r->value[i]))
            return false;
    return true;
}

/* A frame pointer points to the caller's, which lies further up or is 0, and a return address. */
static bool read_frame_record(struct unwinder *u, uint64_t rbp, uint64_t rsp, uint64_t record[2])
{
    return rbp >= rsp && rbp % 8 == 0 && read_word(u, rbp, &record[0]) &&
           read_word(u, rbp + 8, &record[1]) && find_code(u, record[1] - 1);
}

static bool step_by_frame_pointer(struct unwinder *u, const struct registers *frame,
                                  struct registers *caller)
{
    uint64_t rbp = frame->value[DWARF_RBP], record[2];
    if (!is_known(frame, DWARF_RBP) || !read_frame_record(u, rbp, frame->value[DWARF_RSP], record))
        return false;
    *caller = (struct registers){ 0 };
    set_register(caller, DWARF_RBP, record[0]);
    set_register(caller, DWARF_RIP, record[1]);
    set_register(caller, DWARF_RSP, rbp + sizeof record);
    return true;
}

enum likelihood { IMPOSSIBLE, POSSIBLE, CERTAIN };

/* Whether the instruction before a return address calls the function that starts at `entry`, which
 * is 0 if it is not known. */
static enum likelihood calls_function(const struct unwinder *u, uint64_t address, uint64_t entry)
{
    uint8_t code[7];
    if (pread(u->memory_fd, code, sizeof code, (off_t)(address - sizeof code)) != sizeof code)
        return IMPOSSIBLE;
    int32_t distance;
    memcpy(&distance, &code[3], sizeof distance);
    const struct object *object;
    struct place callee;
    if (code[2] == 0xe8 && unwinder_place(u, address + (int64_t)distance, &object, &callee)) {
        return address + (int64_t)distance == entry ? CERTAIN : POSSIBLE; /* by a tail call */
    }
    for (size_t at = 0; at + 1 < sizeof code; at++)
        if (code[at] == 0xff && (code[at + 1] & 0x38) == 0x10)
            return POSSIBLE;
    return IMPOSSIBLE;
}

/* The run-time address of the function that holds pc, or 0. */
static uint64_t entry_of(const struct unwinder *u, uint64_t pc)
{
    const struct object *object;
    struct place place;
    if (!unwinder_place(u, pc, &object, &place) || !object_find_extent(object, place.address))
        return 0;
    return pc - place.address + object_function_start(object, place.address);
}

/* What the "sub $N, %rsp" of a function's prologue sets aside, or 0. */
static uint64_t locals_size(const struct unwinder *u, uint64_t entry, uint64_t pc)
{
    uint8_t code[48];
    if (!entry || pread(u->memory_fd, code, sizeof code, (off_t)entry) != sizeof code)
        return 0;
    for (size_t at = 0; at + 7 <= sizeof code && entry + at < pc; at++) {
        int32_t size = code[at + 3] < 0x80 ? code[at + 3] : 0;
        if (code[at + 1] == 0x81)
            memcpy(&size, &code[at + 3], sizeof size);
        if (code[at] == 0x48 && (code[at + 1] | 2) == 0x83 && code[at + 2] == 0xec)
            return size > 0 ? size : 0;
    }
    return 0;
}

/* Of a waiting thread only rip and rsp are known, and rbp stays unknown until a frame has saved it.
 * If it is needed before that, its frame record is searched for: above the function's locals, which
 * are full of stale ones. */
static void guess_frame_pointer(struct unwinder *u, struct registers *r)
{
    uint64_t pc = r->value[DWARF_RIP] - !r->exact_pc, entry = entry_of(u, pc), record[2];
    uint64_t from = r->value[DWARF_RSP] + locals_size(u, entry, pc);
    enum likelihood best = IMPOSSIBLE;
    for (uint64_t at = from; at < from + SEARCH_WORDS * sizeof at && best != CERTAIN;
         at += sizeof at) {
        enum likelihood found = read_frame_record(u, at, from, record)
                                    ? calls_function(u, record[1], entry)
                                    : IMPOSSIBLE;
        if (found > best) {
            best = found;
            set_register(r, DWARF_RBP, at);
        }
    }
}

static bool step(struct unwinder *u, struct registers *r, const struct wire_rule *rule)
{
    bool needs_rbp = rule->kind == RULE_NONE || rule->cfa.base == DWARF_RBP;
    if (needs_rbp && !is_known(r, DWARF_RBP) && u->snapshot->only_rip_and_rsp)
        guess_frame_pointer(u, r);
    struct registers caller;
    if (!(rule->kind == RULE_CALL ? step_by_rule(u, *r, rule, &caller)
                                  : step_by_frame_pointer(u, r, &caller)))
        return false;
    *r = caller;
    return find_code(u, r->value[DWARF_RIP] - 1) != NULL;
}

static bool is_generated(const void *unwinder, uint64_t address)
{
    const struct code_range *code = find_code(unwinder, address);
    return code && code->image->object.generated;
}

/* Asks the runtimes about a frame that no table describes. Returns whether one knew its caller. */
static bool step_by_runtime(struct unwinder *u, struct registers *r, struct frame_meaning *meaning)
{
    const struct thread_snapshot *s = u->snapshot;
    struct walk walk = { s->regs->rsp, s->stack, s->stack_size, s->moved_on, is_generated, u };
    struct machine_frame frame = { r->value[DWARF_RIP], r->value[DWARF_RSP],
                                   is_known(r, DWARF_RBP) ? r->value[DWARF_RBP] : 0, r->exact_pc,
                                   &walk };
    struct machine_frame caller = frame;
    bool stepped =
        runtimes_step(u->runtimes, &caller) && caller.sp > frame.sp && find_code(u, caller.pc - 1);
    frame.fp = stepped && caller.fp == frame.fp ? 0 : frame.fp;
    if (meaning)
        runtimes_explain(u->runtimes, &frame, meaning);
    if (!stepped)
        return false;
    *r = (struct registers){ 0 };
    set_register(r, DWARF_RIP, caller.pc);
    set_register(r, DWARF_RSP, caller.sp);
    if (caller.fp)
        set_register(r, DWARF_RBP, caller.fp);
    return true;
}

static struct registers first_registers(const struct thread_snapshot *snapshot)
{
    const struct user_regs_struct *r = snapshot->regs;
    return (struct registers){
        .value = { r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi, r->rbp, r->rsp, r->r8, r->r9,
                   r->r10, r->r11, r->r12, r->r13, r->r14, r->r15, r->rip },
        .known = snapshot->only_rip_and_rsp ? 1u << DWARF_RIP | 1u << DWARF_RSP
                                            : (1u << DWARF_REGISTERS) - 1,
        .exact_pc = true,
    };
}

/* makecontext() plants the entry of a function as a return address. A call that ends its own
 * function leaves one too, but that follows no padding. */
static bool is_planted(const struct unwinder *u, uint64_t return_pc)
{
    const struct object *object;
    struct place place;
    if (!unwinder_place(u, return_pc, &object, &place))
        return false;
    const struct extent *extent = object_find_extent(object, place.address);
    return extent && extent->start == place.address &&
           !object_find_extent(object, place.address - 1);
}

size_t unwinder_walk_explained(struct unwinder *u, const struct thread_snapshot *snapshot,
                               struct unwound_frame *frames, struct frame_meaning *meanings,
                               size_t capacity, bool *complete)
{
    if (u->has_runtime)
        u->runtimes =
            runtimes_enter(u->symbols, u->tid, snapshot->moved_on ? FRESH_RECENT : FRESH_LIVE);
    u->snapshot = snapshot;
    u->window_size = 0;
    *complete = false;
    struct registers r = first_registers(snapshot);
    size_t count = 0;
    for (bool interrupted = false; count < capacity;) {
        struct wire_rule rule = find_rule(u, &r);
        if (rule.kind == RULE_SIGNAL && count && !interrupted) {
            if (!step_by_context(u, &r))
                break;
            interrupted = true;
            continue;
        }
        if (rule.kind == RULE_NONE && count && !interrupted && is_planted(u, r.value[DWARF_RIP])) {
            *complete = true;
            break;
        }
        struct frame_meaning *meaning =
            meanings ? memset(&meanings[count], 0, sizeof *meaning) : NULL;
        struct unwound_frame *frame = &frames[count++];
        *frame = (struct unwound_frame){ .pc = r.value[DWARF_RIP], .interrupted = interrupted };
        interrupted = rule.kind == RULE_SIGNAL;
        if (rule.kind == RULE_NONE && u->has_runtime && step_by_runtime(u, &r, meaning)) {
            frame->cfa = r.value[DWARF_RSP];
            continue;
        }
        *complete = rule.kind == RULE_OUTERMOST ||
                    (rule.kind == RULE_NONE && is_known(&r, DWARF_RBP) && !r.value[DWARF_RBP]);
        if (*complete || !(interrupted ? step_by_context(u, &r) : step(u, &r, &rule)))
            break;
        frame->cfa = interrupted ? 0 : r.value[DWARF_RSP];
    }
    if (u->has_runtime)
        runtimes_leave(u->symbols);
    return count;
}

size_t unwinder_walk_snapshot(struct unwinder *u, const struct thread_snapshot *snapshot,
                              struct unwound_frame *frames, size_t capacity, bool *complete)
{
    return unwinder_walk_explained(u, snapshot, frames, NULL, capacity, complete);
}

size_t unwinder_walk(struct unwinder *u, const struct user_regs_struct *regs,
                     struct unwound_frame *frames, size_t capacity)
{
    bool complete;
    struct thread_snapshot snapshot = { .regs = regs };
    return unwinder_walk_snapshot(u, &snapshot, frames, capacity, &complete);
}
