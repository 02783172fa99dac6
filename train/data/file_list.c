/* A growing list of data files, each with its own copy of the path. */
#include "train/data/file_list.h"

#include <stdlib.h>
#include <string.h>

#include "io/support.h"

tg_listed_file *tg_file_list_add(tg_file_list *list, const char *folder, const char *name) {
    char *path = folder ? tg_text("%s/%s", folder, name) : tg_text("%s", name);
    tg_listed_file *files = path ? reallocarray(list->files, list->count + 1, sizeof *files) : NULL;
    if (!files) {
        free(path);
        tg_raise(TG_ERROR_MEMORY, "no memory to list %s", name);
        return NULL;
    }
    list->files = files;
    files[list->count] = (tg_listed_file){.path = path, .name = path + strlen(path) - strlen(name)};
    return &files[list->count++];
}

void tg_file_list_keep_used(tg_file_list *list) {
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        if (list->files[i].left_out)
            free(list->files[i].path);
        else
            list->files[kept++] = list->files[i];
    }
    list->count = kept;
}

void tg_file_list_free(tg_file_list *list) {
    for (size_t i = 0; i < list->count; i++) free(list->files[i].path);
    free(list->files);
    *list = (tg_file_list){0};
}

tg_status tg_refuse_same_data(const char *data, const char *validation) {
    return tg_raise(TG_ERROR_ARGUMENT,
                    "the validation data in %s is the training data in %s, and what is validated "
                    "on is never trained on; hold out other data, or leave out --val",
                    validation, data);
}
