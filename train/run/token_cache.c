#include "train/run/token_cache.h"

#include <dirent.h>
#include <limits.h>
#include <stdlib.h>

#include "io/support.h"
#include "train/run/folder.h"
#include "train/run/identity.h"

static DIR *list_cache(const tg_training *training) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", training->folder, TG_TOKEN_CACHE);
    return opendir(path);
}

static void note_entries(tg_training *training) {
    json_t *names = json_object();
    DIR *listing = list_cache(training);
    int failed = !names;
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        failed |= json_object_set_new_nocheck(names, entry->d_name, json_true());
    if (listing) closedir(listing);
    if (failed) tg_raise(TG_ERROR_MEMORY, "no memory to list the run's tokens");
    training->earlier_tokens = failed ? NULL : json_incref(names);
    json_decref(names);
}

static tg_status look_at_run(tg_training *training) {
    if (training->earlier_tokens || !tg_run_has_results(training->folder)) return TG_OK;
    tg_scope scope = tg_scope_begin();
    json_t *run;
    tg_run_folder_read(training->folder, &run);
    if (run && tg_check_flags_of_run(training, run) == TG_OK) note_entries(training);
    json_decref(run);
    return tg_scope_pass(scope);
}

char *tg_token_cache_open(tg_training *training) {
    if (tg_run_folder_make(training) != TG_OK ||
        tg_share_status(tg_this_rank() == 0 ? look_at_run(training) : TG_OK) != TG_OK)
        return NULL;
    return tg_text("%s/%s", training->folder, TG_TOKEN_CACHE);
}

/* Errors are dropped, so that the cause of the refusal stays the one that is reported. */
void tg_token_cache_take_back(tg_training *training) {
    DIR *listing = training->earlier_tokens ? list_cache(training) : NULL;
    if (!listing) return;
    tg_scope scope = tg_scope_begin();
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (*entry->d_name == '.' || json_object_get(training->earlier_tokens, entry->d_name))
            continue;
        char *path = tg_text("%s/%s/%s", training->folder, TG_TOKEN_CACHE, entry->d_name);
        if (path) tg_remove_tree(path);
        free(path);
    }
    closedir(listing);
    tg_scope_end(scope);
}
