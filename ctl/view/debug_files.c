#include "ctl/view/debug_files.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "schema/protocol/naming.h"

static int check_folders(const word_list *folders, struct error *err)
{
    for (size_t i = 0; i < folders->count; i++) {
        int fd = open(folders->items[i], O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0)
            return error_set(err, errno, "--debug-dir %s: %m; name the folder of the debug files",
                             folders->items[i]);
        close(fd);
    }
    return 0;
}

int debug_files_apply(struct profile **p, const word_list *folders, struct error *err)
{
    int rc = check_folders(folders, err);
    return rc < 0 || !folders->count ? rc : naming_add(p, folders->items, folders->count, err);
}
