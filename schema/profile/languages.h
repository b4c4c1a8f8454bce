/* languages.h - a function that is written in a language with a runtime of its own belongs to an
 * object that stands for that language. So the mark survives every format and store. */
#ifndef SCHEMA_PROFILE_LANGUAGES_H
#define SCHEMA_PROFILE_LANGUAGES_H

#include <string.h>

enum language {
    LANGUAGE_NONE,
    LANGUAGE_PYTHON,
    LANGUAGE_JAVASCRIPT,
    LANGUAGE_JAVA,
    LANGUAGE_COUNT
};

/* The path of a language's object. That of none holds the stubs that runtimes generate. */
static inline const char *language_object(enum language language)
{
    static const char *const paths[LANGUAGE_COUNT] = { "[runtime]", "[Python]", "[JavaScript]",
                                                       "[Java]" };
    return paths[language];
}

static inline enum language language_of_object(const char *path)
{
    for (enum language language = LANGUAGE_NONE + 1; language < LANGUAGE_COUNT; language++)
        if (strcmp(path, language_object(language)) == 0)
            return language;
    return LANGUAGE_NONE;
}

#endif
