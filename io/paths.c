/* Paths are compared by inode or after realpath, since one file can have many spellings. */
#include "io/paths.h"

#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "io/support.h"

bool tg_is_same_file(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* Resolves as much of the path as exists. The caller frees the result, which may be NULL. */
static char *resolve(const char *path) {
    char *real = realpath(path, NULL);
    if (real) return real;
    char *for_parent = tg_text("%s", path), *for_name = tg_text("%s", path);
    if (for_parent && for_name) {
        const char *parent = dirname(for_parent), *name = basename(for_name);
        char *above = strcmp(parent, path) != 0 ? resolve(parent) : NULL;
        if (above)
            real = strcmp(name, ".") == 0 ? tg_text("%s", above) : tg_text("%s/%s", above, name);
        free(above);
    }
    free(for_parent);
    free(for_name);
    return real;
}

bool tg_is_within(const char *path, const char *folder) {
    char *inner = resolve(path), *outer = resolve(folder);
    bool is_within = inner && outer && strstr(inner, outer) == inner &&
                     (inner[strlen(outer)] == '\0' || inner[strlen(outer)] == '/');
    free(inner);
    free(outer);
    return is_within;
}
