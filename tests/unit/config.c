/* config.c - livegrind.conf, as people save it and as they get it wrong. */
#include "tests/lib/unit.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/buffer.h"
#include "common/units.h"
#include "schema/options/config.h"

static const char *const example[] = {
    "[daemon]",
    "host = web-17",
    "keep = 30d",
    "max-size = 10G",
    "[service cache]",
    "match = redis-server",
    "options = --for 5s --every 10m --label tier=cache",
    "[service web]",
    "unit = nginx.service",
    "[forward]",
    "url = https://hub.example:7070",
    "token-file = /etc/livegrind/token",
    "[hub]",
    "listen = 127.0.0.1:7070",
    "store = sqlite",
};

static struct config *load(const char *text, size_t size, struct error *err)
{
    struct config *config = NULL;
    char path[64];
    int fd = memfd_create("conf", 0);
    assert_int_equal(write(fd, text, size), size);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    config_load(path, &config, err);
    close(fd);
    return config;
}

static struct buffer untidy_example(uint64_t *seed)
{
    static const char *const starts[] = { "", "  ", "\t", "\n", "# note\n", " ; note\r\n" };
    static const char *const ends[] = { "\n", "\r\n", "  \n", "   ; note\n", " # note\r\n" };
    struct buffer text = { 0 };
    buffer_printf(&text, "%s", random_below(seed, 2) ? "\xef\xbb\xbf" : "");
    for (size_t i = 0; i < COUNT_OF(example); i++) {
        buffer_printf(&text, "%s", starts[random_below(seed, COUNT_OF(starts))]);
        size_t start = text.size;
        buffer_printf(&text, "%s%s", example[i], ends[random_below(seed, COUNT_OF(ends))]);
        for (size_t at = 0; at < strcspn(example[i], " "); at++)
            if (random_below(seed, 4) == 0)
                text.data[start + at] = (char)toupper(text.data[start + at]);
    }
    text.size -= random_below(seed, 2);
    return text;
}

static void layout_and_case_change_nothing(UNUSED void **state)
{
    for (uint64_t seed = 0, round = 0; round < 200; round++) {
        struct error err = { 0 };
        struct buffer text = untidy_example(&seed);
        struct config *c = load(text.data, text.size, &err);
        assert_string_equal(err.message, "");
        assert_string_equal(c->host, "web-17");
        assert_int_equal(c->keep_ns, NS_PER_SECOND * 30 * 86400);
        assert_int_equal(c->max_size, UINT64_C(10) << 30);
        assert_int_equal(c->services.count, 2);
        assert_string_equal(c->services.items[0].options, example[6] + strlen("options = "));
        assert_string_equal(c->services.items[1].name, "web");
        assert_string_equal(c->forward.token_file, "/etc/livegrind/token");
        assert_null(c->hub.store);
        config_free(c);
        buffer_free(&text);
    }
}

static void mistakes_have_a_line_and_a_cause(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { "keep = 1d\n", ":1: 'keep' stands before any section" },
        { "\n[demon]\n", ":2: unknown section [demon]" },
        { "[daemon\n", ":1: the section's name lacks its ]" },
        { "[daemon]\nkept = 1d\n", ":2: unknown key 'kept'" },
        { "[daemon]\nkeep\nkept = 1\n", ":2: expected key = value" },
        { "[daemon]\nkeep =\n", ":2: keep has no value" },
        { "[daemon]\nkeep = 30\n", ":2: keep: '30' needs a unit" },
        { "[daemon]\nkeep = 1d\n\nkeep = 2d\n", ":4: keep was already set on line 2" },
        { "[daemon]\nmax-size = 10\n", ":2: max-size:" },
        { "; mine\r[daemon]\rkeep = 1d\r", ":1: it ends in a bare carriage return" },
        { "[daemon]\nkeep\u00a0=\u00a030\n", ":2: keep: '30' needs a unit" },
        { "[service]\n", ":1: a service needs a name" },
        { "[service a]\n[daemon]\n", ":1: [service a] names no process" },
        { "[service a]\nmatch = a\n[service a]\n", ":3: [service a] comes twice" },
        { "[service a]\nmatch = a\noptions = --fro 5s\n", ":3: options:" },
        { "[forward]\nurl = hub:7070\n", ":2: url:" },
        { "[forward]\nurl = https://hub\n", ":1: [forward] needs token-file" },
        { "[hub]\nlisten = 7070\n", ":2: listen:" },
        { "[hub]\n\nlisten = 0.0.0.0:7070\n", ":3: [hub] listens on 0.0.0.0:7070, beyond" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        assert_null(load(cases[i][0], strlen(cases[i][0]), &err));
        if (!strstr(err.message, cases[i][1]))
            fail_msg("wanted \"%s\" in \"%s\"", cases[i][1], err.message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(layout_and_case_change_nothing),
        cmocka_unit_test(mistakes_have_a_line_and_a_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
