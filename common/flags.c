/* flags.c - walks a command line against tables of options. */
#include "common/flags.h"

#include <string.h>
#include <sys/param.h>

enum { LONGEST_WORD = 48, NEAR_MISS = 2 };

struct match {
    const struct flag *flag;
    char *settings; /* of its group */
};

unsigned flags_distance(const char *typed, const char *known)
{
    size_t length = strnlen(known, LONGEST_WORD);
    unsigned row[LONGEST_WORD + 1];
    for (size_t i = 0; i <= length; i++)
        row[i] = i;
    for (; *typed && *typed != '='; typed++) {
        unsigned diagonal = row[0]++;
        for (size_t i = 1; i <= length; i++) {
            unsigned changed = diagonal + (*typed != known[i - 1]);
            diagonal = row[i];
            row[i] = MIN(changed, MIN(row[i], row[i - 1]) + 1);
        }
    }
    return row[length];
}

static bool names_flag(const char *word, const struct flag *f)
{
    if (word[1] != '-')
        return word[1] == f->letter && (f->value || !word[2]);
    size_t length = strcspn(word + 2, "=");
    return strncmp(word + 2, f->name, length) == 0 && !f->name[length];
}

static struct match find_flag(const struct flag_group *groups, char *settings, const char *word)
{
    for (const struct flag_group *g = groups; g && g->flags; g++)
        for (const struct flag *f = g->flags; f->name; f++)
            if (names_flag(word, f))
                return (struct match){ f, settings + g->offset };
    return (struct match){ 0 };
}

static int refuse_unknown(const struct flag_group *groups, const char *word, struct error *err)
{
    const char *nearest = NULL, *name = word + strspn(word, "-");
    int length = (int)strcspn(word, "=");
    unsigned best = MIN(NEAR_MISS, strcspn(name, "=") / 2) + 1;
    for (const struct flag_group *g = groups; g && g->flags; g++)
        for (const struct flag *f = g->flags; f->name; f++)
            if (f->help && flags_distance(name, f->name) < best) {
                best = flags_distance(name, f->name);
                nearest = f->name;
            }
    if (nearest)
        return error_set(err, ERROR_USAGE, "unknown option '%.*s'; did you mean --%s?", length,
                         word, nearest);
    return error_set(err, ERROR_USAGE, "unknown option '%.*s'", length, word);
}

static int store(struct match m, const char *text, struct error *err)
{
    struct error cause = { 0 };
    if (m.flag->parse(m.settings + m.flag->offset, text, &cause) < 0)
        return error_set(err, ERROR_USAGE, "--%s: %s", m.flag->name, cause.message);
    if (m.flag->stored)
        m.flag->stored(m.settings, m.flag, text);
    return 0;
}

/* The value that is part of the word itself: --name=VALUE, -nVALUE or -n=VALUE. */
static const char *attached_value(const char *word)
{
    if (word[1] != '-')
        return word[2] ? word + 2 + (word[2] == '=') : NULL;
    const char *equals = strchr(word, '=');
    return equals ? equals + 1 : NULL;
}

/* Returns how many words after the option it used, or an error. */
static int apply(struct match m, const char *word, const char *next, struct error *err)
{
    const char *attached = attached_value(word);
    if (attached || !m.flag->value)
        return store(m, attached ? attached : "yes", err);
    if (m.flag->implied) {
        if (next && next[0] != '-' && store(m, next, NULL) == 0)
            return 1;
        return store(m, m.flag->implied, err);
    }
    if (!next)
        return error_set(err, ERROR_USAGE, "%s needs a value: %s %s", word, word, m.flag->value);
    int rc = store(m, next, err);
    return rc < 0 ? rc : 1;
}

int flags_parse(const struct flag_group *groups, void *settings, char *const *words,
                bool stop_at_operand, word_list *operands, struct error *err)
{
    bool ended = false;
    for (; *words; words++) {
        if (ended || words[0][0] != '-' || !words[0][1]) {
            vector_push(operands, *words);
            ended |= stop_at_operand;
        } else if (strcmp(*words, "--") == 0) {
            ended = true;
        } else {
            struct match m = find_flag(groups, settings, *words);
            int used =
                m.flag ? apply(m, words[0], words[1], err) : refuse_unknown(groups, *words, err);
            if (used < 0)
                return used;
            words += used;
        }
    }
    vector_push(operands, NULL);
    operands->count--;
    return 0;
}
