/* page.c - The files of viewer/ are linked in as they are. Modules name each other
 * "viewer/NAME.js", and an import map resolves those names to data: URLs, so there is no bundler.
 */
#include "daemon/web/page.h"

#include <resolv.h>
#include <string.h>

#include "common/memory.h"
#include "schema/protocol/spool.h"

/* Made by mk/web.mk. The list of modules ends with a row of zeroes. */
extern const struct module {
    const char *name, *text;
} web_modules[];
extern const char web_style[], web_d3[], web_d3_licence[];

void page_append_base64(struct buffer *out, const void *bytes, size_t size)
{
    size_t room = (size + 2) / 3 * 4 + 1;
    buffer_commit(out, (size_t)b64_ntop(bytes, size, buffer_reserve(out, room), room));
}

static void write_import_map(struct buffer *out, const char *nonce)
{
    buffer_printf(out, "<script type=importmap nonce=%s>{\"imports\": {", nonce);
    for (const struct module *m = web_modules; m->name; m++) {
        char *text = xasprintf("%s//# sourceURL=viewer/%s\n", m->text, m->name);
        buffer_printf(out, "%s\n\"viewer/%s\": \"data:text/javascript;base64,",
                      m == web_modules ? "" : ",", m->name);
        page_append_base64(out, text, strlen(text));
        buffer_printf(out, "\"");
        free(text);
    }
    buffer_printf(out, "}}</script>\n");
}

void page_write(struct buffer *out, const char *answers)
{
    char nonce[PROFILE_ID_LENGTH + 1];
    profile_id_new(nonce);
    buffer_printf(out,
                  "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n"
                  "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; "
                  "script-src 'nonce-%1$s'; style-src 'nonce-%1$s'; img-src data:; "
                  "connect-src '%2$s'; base-uri 'none'; form-action 'none'\">\n"
                  "<meta name=viewport content='width=device-width'>\n"
                  "<title>livegrind</title>\n<link rel=icon href=data:,>\n"
                  "<style nonce=%1$s>\n%3$s</style>\n"
                  "<body><p class=message>Opening livegrind's viewer, which needs JavaScript and a "
                  "browser from 2024 or later.</p>\n"
                  "<script type=text/plain>%4$s</script>\n<script nonce=%1$s>%5$s</script>\n",
                  nonce, answers ? "none" : "self", web_style, web_d3_licence, web_d3);
    if (answers)
        buffer_printf(out, "<script type=application/json id=answers>%s</script>\n", answers);
    write_import_map(out, nonce);
    buffer_printf(out, "<script type=module nonce=%s>import \"viewer/main.js\";</script>\n", nonce);
}
