/* Every change to a folder of checkpoints starts with a rename and a sync, so that a kill or a
 * power cut leaves no half of one under its name. */
#include "nn/checkpoint/folder.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <tilegrad/ranks.h>

#include "io/file.h"
#include "io/support.h"

#define PREFIX "step-"
#define NAME PREFIX "%08" PRId64

char *tg_checkpoint_path(const char *folder, int64_t step) {
    return tg_text("%s/" NAME, folder, step);
}

/* The step in a checkpoint's name. 0 for any other name, such as that of a copy which someone has
 * made. */
static int64_t step_of(const char *name) {
    if (strncmp(name, PREFIX, strlen(PREFIX)) != 0) return 0;
    int64_t step = strtoll(name + strlen(PREFIX), NULL, 10);
    char own[32];
    snprintf(own, sizeof own, NAME, step);
    return step > 0 && strcmp(own, name) == 0 ? step : 0;
}

static int is_checkpoint(const struct dirent *entry) {
    return step_of(entry->d_name) > 0;
}

static int newest_first(const struct dirent **a, const struct dirent **b) {
    int64_t first = step_of((*a)->d_name), second = step_of((*b)->d_name);
    return (first < second) - (first > second);
}

tg_status tg_list_checkpoints(const char *folder, tg_checkpoint_list *list) {
    *list = (tg_checkpoint_list){0};
    struct dirent **entries;
    int count = scandir(folder, &entries, is_checkpoint, newest_first);
    if (count < 0) return errno == ENOENT ? TG_OK : tg_raise_errno("read", folder);
    list->steps = tg_zeroed((size_t)count, sizeof *list->steps);
    for (int i = 0; i < count; i++) {
        if (list->steps) list->steps[list->count++] = step_of(entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return list->steps ? TG_OK : TG_ERROR_MEMORY;
}

/* Only rank 0 reads the folder, since nodes may for a while see a shared folder differently. */
void tg_list_checkpoints_for_all(const char *folder, tg_checkpoint_list *list) {
    *list = (tg_checkpoint_list){0};
    if (tg_this_rank() == 0) tg_list_checkpoints(folder, list);
    tg_broadcast_to_ranks(&list->count, sizeof list->count);
    if (tg_this_rank() > 0) list->steps = tg_zeroed(list->count, sizeof *list->steps);
    if (tg_share_status(tg_error()) != TG_OK ||
        tg_broadcast_to_ranks(list->steps, list->count * sizeof *list->steps) != TG_OK)
        list->count = 0;
}

bool tg_has_checkpoints(const char *folder) {
    tg_scope scope = tg_scope_begin();
    tg_checkpoint_list list;
    tg_list_checkpoints(folder, &list);
    free(list.steps);
    tg_scope_end(scope);
    return list.count > 0;
}

bool tg_lists_step(const tg_checkpoint_list *list, int64_t step) {
    for (size_t i = 0; i < list->count; i++)
        if (list->steps[i] == step) return true;
    return false;
}

static tg_status move(const char *folder, const char *from, const char *to) {
    if (!from || !to) return TG_ERROR_MEMORY;
    return rename(from, to) == 0 ? tg_sync_folder(folder) : tg_raise_errno("rename", from);
}

tg_status tg_publish_checkpoint(const char *folder, int64_t step, const char *partial) {
    char *path = tg_checkpoint_path(folder, step);
    tg_status status = tg_sync_folder(partial);
    if (status == TG_OK) status = move(folder, partial, path);
    free(path);
    return status;
}

/* The checkpoint is renamed before it is removed, so that a kill does not leave half of it to be
 * reported as damaged. */
static tg_status remove_checkpoint(const char *folder, int64_t step) {
    char *path = tg_checkpoint_path(folder, step);
    char *partial = path ? tg_partial_name(path, 0) : NULL;
    tg_status status = move(folder, path, partial);
    if (status == TG_OK) status = tg_remove_tree(partial);
    free(path);
    free(partial);
    return status;
}

tg_status tg_prune_checkpoints(const char *folder, int64_t keep, const tg_checkpoint_list *spared) {
    tg_checkpoint_list list;
    tg_status status = tg_list_checkpoints(folder, &list);
    for (size_t i = list.count; status == TG_OK && i > (size_t)keep; i--)
        if (!tg_lists_step(spared, list.steps[i - 1]))
            status = remove_checkpoint(folder, list.steps[i - 1]);
    free(list.steps);
    return status;
}

tg_status tg_set_checkpoint_aside(const char *folder, int64_t step, const char *reason) {
    char *path = tg_checkpoint_path(folder, step);
    char *aside = path ? tg_text("%s.%s", path, reason) : NULL;
    for (int copy = 2; aside && tg_file_exists(aside); copy++) {
        free(aside);
        aside = tg_text("%s.%s-%d", path, reason, copy);
    }
    tg_status status = move(folder, path, aside);
    free(path);
    free(aside);
    return status;
}
