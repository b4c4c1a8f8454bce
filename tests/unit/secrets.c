/* Tests of common/secrets.h. */
#include "common/secrets.h"
#include "common/memory.h"
#include "tests/lib/unit.h"

#include <stdbool.h>

static void assert_masked(const char *line, const char *expected)
{
    char *once = secrets_mask(line), *twice = secrets_mask(once);
    assert_string_equal(once, expected);
    assert_string_equal(twice, expected);
    free(once);
    free(twice);
}

static void secrets_are_masked(void **state UNUSED)
{
    static const char *const cases[][2] = {
        { "p --password=hunter2 10", "p --password=*** 10" },
        { "p --Password hunter2 10", "p --Password *** 10" },
        { "p -token -x1 --port 80", "p -token *** --port 80" },
        { "redis-server --requirepass a --masterauth b",
          "redis-server --requirepass *** --masterauth ***" },
        { "env PGPASSWORD=a&b AWS_SECRET_ACCESS_KEY=c p",
          "env PGPASSWORD=*** AWS_SECRET_ACCESS_KEY=*** p" },
        { "java -Ddb.password=a --set=apiKey=b", "java -Ddb.password=*** --set=apiKey=***" },
        { "p postgres://me:a@b/c@db:5432/shop", "p postgres://me:***@db:5432/shop" },
        { "p --url=redis://:a@db me:b@tcp(db)/x", "p --url=redis://:***@db me:***@tcp(db)/x" },
        { "p https://h/?user=me&token=a&n=1", "p https://h/?user=me&token=***&n=1" },
        { "curl -H Authorization: Bearer a -u me:b x",
          "curl -H Authorization: Bearer *** -u *** x" },
        { "sh -c p --secret 'a b' 10", "sh -c p --secret *** 10" },
        { "p {\"password\": \"a b\"}", "p {\"password\": ***" },
        { "p jdbc:x://h;pwd=a DSN=shop;PWD=b", "p jdbc:x://h;pwd=*** DSN=shop;PWD=***" },
        { "/usr/bin/mysql -pa -P 3306", "/usr/bin/mysql -p*** -P 3306" },
        { "sudo redis-cli -a b get c", "sudo redis-cli -a *** get c" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_masked(cases[i][0], cases[i][1]);
}

static void the_rest_is_kept(void **state UNUSED)
{
    static const char *const lines[] = {
        "",
        "redis-server *:6379",
        "nginx: master process /usr/sbin/nginx -p /srv",
        "p --password-file /etc/p --key-file=k --max-tokens 5 --no-password db",
        "p --password --verbose --token",
        "mysql -p shop",
        "grep password notes",
        "p http://host:8080/a@b me@host:file",
    };
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        assert_masked(lines[i], lines[i]);
}

/* Whatever letters a secret has, only the mask is left of it, and its neighbours stay. */
static void a_secret_of_any_letters_goes_whole(void **state UNUSED)
{
    static const char letters[] = "QZ =:&/.-'";
    unsigned seed = 1;
    for (int round = 0; round < 2000; round++) {
        char word[32] = "--password=Q", *secret = strchr(word, 'Q');
        for (int i = 1 + rand_r(&seed) % 12; i > 0; i--)
            secret[i] = letters[rand_r(&seed) % strlen(letters)];
        bool joined = round % 2;
        const char *words[] = { "p", "a b", joined ? "-v" : "--token", joined ? word : secret,
                                "9" };
        struct buffer line = { 0 };
        for (size_t i = 0; i < COUNT_OF(words); i++)
            secrets_add_word(&line, words[i], strlen(words[i]));
        assert_masked(line.data, joined ? "p a b -v --password=*** 9" : "p a b --token *** 9");
        buffer_free(&line);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(secrets_are_masked),
        cmocka_unit_test(the_rest_is_kept),
        cmocka_unit_test(a_secret_of_any_letters_goes_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
