/* callgrind_read.c - the body of Callgrind's and Cachegrind's files: names, costs, calls and jumps.
 * It reads one line at a time, and keeps nothing of the text. */
#include "schema/formats/callgrind_read.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

static const char *skip_blanks(const char *text)
{
    while (is_blank(*text))
        text++;
    return text;
}

/* Reads a decimal or 0x number. Returns what follows it, or NULL if there is none or it overflows.
 */
static inline const char *read_unsigned(const char *text, uint64_t *out)
{
    uint64_t value = 0;
    const char *start = text;
    if (text[0] == '0' && (text[1] | 0x20) == 'x') {
        for (start = text += 2; isxdigit((unsigned char)*text); text++) {
            if (value >> 60)
                return NULL;
            value = value << 4 | ((*text & 0xf) + (*text > '9' ? 9 : 0));
        }
    }
    for (unsigned digit; (digit = *text - '0') < 10; text++)
        if (__builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, digit, &value))
            return NULL;
    *out = value;
    return text > start ? text : NULL;
}

static inline const char *read_count(const char *text, int64_t *out, bool may_wrap)
{
    uint64_t magnitude = 0;
    bool negative = *text == '-';
    text = *text == '.' ? text + 1 : read_unsigned(text + negative, &magnitude);
    *out = (int64_t)(negative ? -magnitude : magnitude);
    return magnitude <= INT64_MAX || may_wrap ? text : NULL;
}

static bool ends_word(const char *text)
{
    return text && (!*text || is_blank(*text));
}

static int bad_number(struct callgrind_reader *r, const char *word, const char *what)
{
    size_t length = strcspn(word, " \t");
    if (length == 0)
        return callgrind_fault(r, "a %s is missing", what);
    return callgrind_fault(r, "'%.*s' is not a %s, which is a whole number of up to 63 bits",
                           length < 40 ? (int)length : 40, word, what);
}

int callgrind_read_costs(struct callgrind_reader *r, const char *text, int64_t *cost, bool may_wrap)
{
    uint32_t column = 0;
    for (uint32_t e = 0; e < r->p->event_count; e++)
        cost[e] = 0;
    while (*(text = skip_blanks(text)) && *text != '#') {
        if (column == r->column_count)
            return callgrind_fault(r, "there are more counts than the %u that 'events:' names",
                                   r->column_count);
        const char *end = read_count(text, &cost[r->columns[column++]], may_wrap);
        if (!ends_word(end))
            return bad_number(r, text, "count");
        text = end;
    }
    r->header->short_rows |= column < r->column_count;
    return 0;
}

/* Reads one number for each kind of position, and moves *text past them. */
static inline int read_position(struct callgrind_reader *r, const char **text, uint64_t *position)
{
    for (int i = 0; i < r->position_count; i++) {
        const char *word = skip_blanks(*text);
        uint64_t number = 0;
        bool relative = *word == '+' || *word == '-' || *word == '*';
        *text = *word == '*' ? word + 1 : read_unsigned(word + relative, &number);
        if (!ends_word(*text))
            return bad_number(r, word, "position");
        position[i] = (relative ? r->base[i] : 0) + (*word == '-' ? -number : number);
    }
    return 0;
}

static uint64_t address_in(const struct callgrind_reader *r, const uint64_t *position)
{
    return r->address_position >= 0 ? position[r->address_position] : 0;
}

static uint32_t line_in(const struct callgrind_reader *r, const uint64_t *position)
{
    return r->line_position >= 0 && position[r->line_position] <= INT32_MAX
               ? position[r->line_position]
               : 0;
}

static struct profile_position position_of(const struct callgrind_reader *r, uint32_t function,
                                           uint32_t file, const uint64_t *position)
{
    return (struct profile_position){
        .address = r->detail == DETAIL_INSTRUCTIONS ? address_in(r, position) : 0,
        .function = function,
        .file = file,
        .line = r->detail != DETAIL_FUNCTIONS ? line_in(r, position) : 0,
    };
}

/* Some writers declare every name in advance, so a function exists only from its first cost. */
static int enter_function(struct callgrind_reader *r)
{
    if (r->column_count == 0)
        return callgrind_fault(r, "costs come before any 'events:' line that says what they count");
    if (!r->current.name)
        return callgrind_fault(r, "costs come before any 'fn=' line that says whose they are");
    if (!r->part) {
        r->part = profile_part(r->p, r->pid, r->tid);
        r->part->command = profile_string(r->p, r->command);
    }
    r->by_name |= r->dialect == DIALECT_CACHEGRIND;
    uint32_t file = r->by_name ? 0 : r->current.file;
    r->function = profile_function(r->p, r->current.name, r->current.object, file);
    struct profile_function *f = &r->p->functions.items[r->function];
    if (r->function && !f->line && !f->address && r->file == file) {
        f->line = line_in(r, r->base);
        f->address = address_in(r, r->base);
    }
    r->in_body = true;
    return 0;
}

static int add_self(struct callgrind_reader *r, const struct profile_position *at,
                    const int64_t *cost)
{
    if (!r->last_cost || memcmp(at, &r->last_key, sizeof *at) != 0) {
        r->last_cost = table_at(&r->part->self, at);
        r->last_key = *at;
    }
    for (uint32_t e = 0; e < r->p->event_count; e++) {
        if (!import_admit(&r->magnitudes[e], cost[e]))
            return callgrind_fault(r, "the costs of %s add up to more than 63 bits can hold",
                                   r->p->events[e].name);
        r->last_cost[e] += cost[e];
        r->sum[e] += cost[e];
    }
    return 0;
}

/* Fills in what "cob=", "cfi=" and their like left out, and forgets them: they last for one use. */
static struct function_name take_target(const struct callgrind_reader *r,
                                        struct function_name *name)
{
    struct function_name whole = { name->name, name->object != NO_NUMBER ? name->object : r->object,
                                   name->file != NO_NUMBER ? name->file : r->file };
    name->object = name->file = NO_NUMBER;
    return whole;
}

static void add_call(struct callgrind_reader *r, const struct profile_position *at,
                     const int64_t *cost)
{
    struct function_name callee = take_target(r, &r->callee);
    struct profile_call key = { *at, table_intern(&r->callees, &callee) };
    struct profile_inclusive *value = table_at(&r->part->calls, &key);
    cost_add(&value->calls, &r->count, 1);
    cost_add(value->cost, cost, r->p->event_count);
    *(struct profile_position *)table_value(&r->callees, key.callee) =
        (struct profile_position){ address_in(r, r->target), .line = line_in(r, r->target) };
}

static void add_jump(struct callgrind_reader *r, const struct profile_position *at)
{
    struct function_name name = take_target(r, &r->jump_target);
    r->jump_target.name = NULL;
    if (r->detail == DETAIL_FUNCTIONS)
        return;
    uint32_t function =
        name.name ? profile_function(r->p, name.name, name.object, name.file) : r->function;
    struct profile_jump key = { *at, position_of(r, function, name.file, r->target) };
    cost_add(table_at(&r->part->jumps, &key), (int64_t[]){ r->count, r->executed }, 2);
}

static int read_cost_line(struct callgrind_reader *r, const char *text)
{
    int64_t cost[PROFILE_MAX_EVENTS];
    int rc = read_position(r, &text, r->base);
    if (rc == 0 && (r->function == NO_NUMBER || !r->part))
        rc = enter_function(r);
    if (rc == 0)
        rc = callgrind_read_costs(r, text, cost, r->awaited == AWAIT_CALL);
    if (rc < 0)
        return rc;

    struct profile_position at = position_of(r, r->function, r->file, r->base);
    enum awaited kind = r->awaited;
    r->awaited = AWAIT_SELF;
    r->file_is_fresh = r->ends_in_name = false;
    if (kind == AWAIT_SELF)
        return add_self(r, &at, cost);
    if (kind == AWAIT_CALL)
        add_call(r, &at, cost);
    else
        add_jump(r, &at);
    return 0;
}

/* "calls=COUNT TARGET", "jump=COUNT TARGET" or "jcnd=TAKEN/EXECUTED TARGET". */
static int read_transfer(struct callgrind_reader *r, const char *word, enum awaited kind,
                         bool conditional)
{
    const char *text = read_count(word, &r->count, false);
    r->executed = 0;
    if (text && conditional && *text == '/') {
        text = read_count(text + 1, &r->executed, false);
    } else if (text && conditional) { /* as Valgrind's manual has it */
        r->executed = r->count;
        text = read_count(skip_blanks(text), &r->count, false);
    }
    if (!ends_word(text) || r->count < 0 || r->executed < 0)
        return bad_number(r, word, kind == AWAIT_CALL ? "number of calls" : "number of jumps");
    if (kind == AWAIT_CALL && !r->callee.name)
        return callgrind_fault(r, "'calls=' comes before any 'cfn=' line that names the callee");
    if (r->under_way)
        r->count = 0;
    r->under_way = false;
    r->awaited = kind;
    r->header->has_calls |= kind == AWAIT_CALL;
    memset(r->target, 0, sizeof r->target);
    return *text ? read_position(r, &text, r->target) : 0;
}

union name {
    uint32_t number; /* of an object or file */
    const char *function;
};

static union name name_from_text(struct profile *p, enum name_space space, const char *text)
{
    union name name = { .function = NULL };
    if (space == NAMES_FUNCTION)
        name.function = profile_string(p, *text ? text : PROFILE_UNKNOWN);
    else
        name.number = space == NAMES_FILE ? profile_file(p, text) : profile_object(p, text, "");
    return name;
}

static void note_late_name(struct callgrind_reader *r, enum name_space space, const union name *old,
                           union name name)
{
    uint32_t row = table_find(&r->stand_ins, &(struct stand_in){ space, old->number });
    if (row != TABLE_NONE)
        *(uint64_t *)table_value(&r->stand_ins, row) = name.number;
}

/* "NAME", "(ID) NAME" or "(ID)". */
static int read_name(struct callgrind_reader *r, enum name_space space, const char *text,
                     union name *out)
{
    uint64_t id;
    const char *whole = text, *end = *text == '(' ? read_unsigned(text + 1, &id) : NULL;
    if (end && !*end)
        return callgrind_fault(r, "'%.40s' lacks its closing bracket", text);
    if (!end || *end != ')') {
        r->header->empty_files |= space == NAMES_FILE && !*text;
        *out = name_from_text(r->p, space, text);
        return 0;
    }
    if (r->dialect == DIALECT_CACHEGRIND && !r->by_name) /* it compresses no names */
        r->dialect = DIALECT_OTHER;
    text = skip_blanks(end + 1);
    uint32_t row = table_find(&r->ids[space], &id);
    if (*text) {
        *out = name_from_text(r->p, space, text);
        if (row != TABLE_NONE && space != NAMES_FUNCTION)
            note_late_name(r, space, table_value(&r->ids[space], row), *out);
    } else if (row != TABLE_NONE) {
        *out = *(union name *)table_value(&r->ids[space], row);
        return 0;
    } else if (space == NAMES_FUNCTION) {
        return callgrind_fault(r, "(%ju) stands for a name that no earlier line gave it",
                               (uintmax_t)id);
    } else {
        *out = name_from_text(r->p, space, whole);
        table_intern(&r->stand_ins, &(struct stand_in){ space, out->number });
    }
    *(union name *)table_at(&r->ids[space], &id) = *out;
    return 0;
}

enum meaning {
    SET_OBJECT,
    SET_FUNCTION_FILE,
    SET_FILE,
    SET_FUNCTION,
    SET_CALLEE_OBJECT,
    SET_CALLEE_FILE,
    SET_CALLEE,
    SET_JUMP_FILE,
    SET_JUMP_FUNCTION,
    SET_NOTHING,
};

static void set_name(struct callgrind_reader *r, enum meaning meaning, union name name)
{
    switch (meaning) {
    case SET_OBJECT:
        r->current.object = r->object = name.number;
        break;
    case SET_FUNCTION_FILE:
        r->current.file = r->function_file = name.number;
        /* fall through */
    case SET_FILE:
        r->file = name.number;
        r->file_is_fresh = true;
        break;
    case SET_FUNCTION: /* some writers say "fi=" for a function's own file */
        r->file = r->function_file = r->file_is_fresh ? r->file : r->function_file;
        r->current = (struct function_name){ name.function, r->object, r->file };
        r->function = NO_NUMBER;
        break;
    case SET_CALLEE_OBJECT:
        r->callee.object = name.number;
        break;
    case SET_CALLEE_FILE:
        r->callee.file = name.number;
        break;
    case SET_CALLEE:
        r->callee.name = name.function;
        break;
    case SET_JUMP_FILE:
        r->jump_target.file = name.number;
        break;
    case SET_JUMP_FUNCTION:
        r->jump_target.name = name.function;
        break;
    case SET_NOTHING:
        break;
    }
}

/* key is padded with zeroes to 8 bytes. */
static int read_assignment(struct callgrind_reader *r, const char *key, const char *value)
{
    static const struct {
        char key[8];
        enum name_space space;
        enum meaning meaning;
    } names[] = {
        { "cfn", NAMES_FUNCTION, SET_CALLEE },
        { "cfi", NAMES_FILE, SET_CALLEE_FILE },
        { "fn", NAMES_FUNCTION, SET_FUNCTION },
        { "fi", NAMES_FILE, SET_FILE },
        { "fe", NAMES_FILE, SET_FILE },
        { "fl", NAMES_FILE, SET_FUNCTION_FILE },
        { "cob", NAMES_OBJECT, SET_CALLEE_OBJECT },
        { "ob", NAMES_OBJECT, SET_OBJECT },
        { "cfl", NAMES_FILE, SET_CALLEE_FILE },
        { "jfi", NAMES_FILE, SET_JUMP_FILE },
        { "jfn", NAMES_FUNCTION, SET_JUMP_FUNCTION },
        { "frfn", NAMES_FUNCTION, SET_NOTHING },
    };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (memcmp(key, names[i].key, sizeof names[i].key) != 0)
            continue;
        union name name = { 0 };
        int rc = read_name(r, names[i].space, value, &name);
        if (rc == 0)
            set_name(r, names[i].meaning, name);
        r->ends_in_name = r->in->line_open || names[i].meaning == SET_CALLEE;
        return rc;
    }
    if (strcmp(key, "calls") == 0 || strcmp(key, "rcalls") == 0) /* once, for recursive ones */
        return read_transfer(r, value, AWAIT_CALL, false);
    if (strcmp(key, "jump") == 0 || strcmp(key, "jcnd") == 0)
        return read_transfer(r, value, AWAIT_JUMP, key[1] == 'c');
    if (strcmp(key, "bb") == 0 || strcmp(key, "ln") == 0 || strcmp(key, "rec") == 0)
        return 0; /* from Callgrind's undocumented options */
    return callgrind_fault(r, "'%s=' is not a line of a Callgrind file", key);
}

static int read_line(struct callgrind_reader *r, char *line)
{
    line += skip_blanks(line) - line;
    if ((*line >= '0' && *line <= '9') || *line == '+' || *line == '-' || *line == '*')
        return read_cost_line(r, line);
    if (*line == '#' || !*line ||
        (*line == '=' && strstr(line, "====") == line)) { /* Xdebug's "NEW PROFILING FILE" */
        r->under_way |= strcmp(line, CALLGRIND_UNDER_WAY) == 0;
        r->only_cachegrind_keys &= strcasecmp(line, "# callgrind format") != 0;
        return 0;
    }
    if (r->awaited != AWAIT_SELF)
        return callgrind_fault(r, "the call or jump before it has no line with its position");

    char key[32] = "";
    size_t length = 0;
    for (; length < sizeof key - 1 && (isalnum((unsigned char)line[length]) || line[length] == '_');
         length++)
        key[length] = (char)tolower((unsigned char)line[length]);
    const char *mark = skip_blanks(line + length);
    if (length && *mark == '=')
        return read_assignment(r, key, skip_blanks(mark + 1));
    if (length && *mark == ':')
        return callgrind_read_header_line(r, key, line + (skip_blanks(mark + 1) - line));
    return callgrind_fault(r, "'%.40s' is not a line of a Callgrind file%s", line,
                           r->in->line_open ? "; the file looks truncated" : "");
}

static int read_lines(struct callgrind_reader *r)
{
    int rc;
    for (char *line; (rc = input_line(r->in, &line, r->err)) > 0;)
        if ((rc = read_line(r, line)) < 0)
            return rc;
    if (rc < 0)
        return rc;
    if (r->awaited != AWAIT_SELF || r->ends_in_name)
        return callgrind_fault(r, "the file ends in the middle of an entry, so it is truncated; "
                                  "copy it again, or wait until the profiler has finished");
    if (r->p->event_count == 0)
        return callgrind_fault(r, "the file ends without an 'events:' line, so it is truncated or "
                                  "not a profile");
    if (r->p->parts.count == 0 && !r->has_last_line)
        return callgrind_fault(r,
                               "the file ends before its first cost, so it is truncated; copy it "
                               "again, or wait until the profiler has finished");
    if (r->dialect == DIALECT_CACHEGRIND && r->header->has_calls)
        r->dialect = DIALECT_OTHER;
    return callgrind_check_closed(r);
}

int import_callgrind(struct input *in, const struct import_request *request, struct profile *p,
                     struct error *err)
{
    struct callgrind_header unwanted = { 0 };
    struct callgrind_reader r = {
        .in = in,
        .err = err,
        .p = p,
        .header = request->header ? request->header : &unwanted,
        .detail = request->detail,
        .only_cachegrind_keys = true,
        .position_count = 1,
        .address_position = -1,
        .function = NO_NUMBER,
        .callee = { NULL, NO_NUMBER, NO_NUMBER },
        .jump_target = { NULL, NO_NUMBER, NO_NUMBER },
    };
    table_init(&r.long_names, sizeof(char *), sizeof(char *));
    table_init(&r.stand_ins, sizeof(struct stand_in), sizeof(uint64_t));
    table_init(&r.callees, sizeof(struct function_name), sizeof(struct profile_position));
    for (int space = 0; space < NAME_SPACES; space++)
        table_init(&r.ids[space], sizeof(uint64_t), sizeof(union name));

    int rc = read_lines(&r);
    if (rc == 0)
        callgrind_resolve(&r);

    for (int space = 0; space < NAME_SPACES; space++)
        table_free(&r.ids[space]);
    table_free(&r.stand_ins);
    table_free(&r.callees);
    table_free(&r.long_names);
    vector_free(&unwanted.descriptions);
    return rc;
}
