#include "agent/tracer/translate/probe_argument.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/abi/registers.h"

/* "%rax", "%r8d" and so on, of any width. */
static bool parse_register(const char **text, uint8_t *out)
{
    static const char *const names[] = { "rax eax ax al",  "rcx ecx cx cl",  "rdx edx dx dl",
                                         "rbx ebx bx bl",  "rsp esp sp spl", "rbp ebp bp bpl",
                                         "rsi esi si sil", "rdi edi di dil" };
    char name[8], word[12], words[64];
    int length = 0;
    if (sscanf(*text, "%%%7[a-z0-9]%n", name, &length) != 1)
        return false;
    *text += length;
    snprintf(word, sizeof word, " %s ", name);
    for (size_t r = 0; r <= R15; r++) {
        if (r < R8)
            snprintf(words, sizeof words, " %s ", names[r]);
        else
            snprintf(words, sizeof words, " r%zu r%zud r%zuw r%zub ", r, r, r, r);
        if (strstr(words, word)) {
            *out = r;
            return true;
        }
    }
    return false;
}

/* A sum of numbers and at most one symbol. */
static bool parse_displacement(const char **text, struct key_site *site, char *symbol)
{
    while (**text && !strchr("( ", **text)) {
        char *end;
        int length = 0;
        site->displacement = (int64_t)((uint64_t)site->displacement + strtoull(*text, &end, 0));
        if (end != *text)
            *text = end;
        else if (!*symbol &&
                 sscanf(*text += **text == '+', "%255[A-Za-z0-9_.$]%n", symbol, &length) == 1)
            *text += length;
        else
            return false;
    }
    return true;
}

/* "(%base,%index,scale)", where any may be missing. */
static bool parse_address(const char *text, struct key_site *site)
{
    if (strncmp(text, "(%rip)", strlen("(%rip)")) == 0)
        return site->from_pc = true;
    if (*++text == '%' && !parse_register(&text, &site->base))
        return false;
    if (*text == ',' && (text++, !parse_register(&text, &site->index)))
        return false;
    if (*text == ',' && text[1] && strchr("1248", text[1])) {
        site->scale = text[1] - '0';
        text += 2;
    }
    return *text == ')';
}

bool probe_parse_argument(const char *arguments, unsigned n, struct key_site *site,
                          char symbol[PROBE_SYMBOL_BYTES])
{
    const char *text = arguments + strspn(arguments, " ");
    for (; n > 1; n--) {
        text += strcspn(text, " ");
        text += strspn(text, " ");
    }
    *symbol = '\0';
    site->base = site->index = site->length = REG_NONE;
    site->scale = 1;
    site->size = sizeof(uint64_t);
    const char *size = text + (*text == '-');
    if (*size && strchr("1248", *size) && size[1] == '@') {
        site->is_signed = *text == '-';
        site->size = *size - '0';
        text = size + 2;
    }
    if (*text == '%')
        return parse_register(&text, &site->base) && strchr(" ", *text);
    if (*text == '$')
        return text++, parse_displacement(&text, site, symbol) && *text != '(';
    site->in_memory = true;
    return *text && parse_displacement(&text, site, symbol) &&
           (*text == '(' ? parse_address(text, site) && site->from_pc == (*symbol != 0)
                         : *symbol != 0);
}
