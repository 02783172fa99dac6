/* The functions named was_... repeat the rules by which release 1.0.0 chose the files of a
 * folder. */
#include "train/run/old_release.h"

#include <string.h>
#include <strings.h>

#include "io/support.h"
#include "train/run/folder.h"

static const json_t *fingerprint(const json_t *run, const char *key) {
    return json_object_get(json_object_get(run, "fingerprints"), key);
}

/* Release 1.0.0 took no checksum of all the data. */
static bool is_old(const json_t *run) {
    return run && !fingerprint(run, "all_data");
}

static bool has_word(const char *name, const char *word) {
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    while (*(name += strcspn(name, letters))) {
        size_t length = strspn(name, letters);
        if (length == strlen(word) && strncasecmp(name, word, length) == 0) return true;
        name += length;
    }
    return false;
}

static bool was_held_out(const char *name) {
    return !has_word(name, "train") && (has_word(name, "val") || has_word(name, "valid") ||
                                        has_word(name, "validation") || has_word(name, "test"));
}

static bool was_tokens(const char *name) {
    return tg_has_extension(name, ".bin") || tg_has_extension(name, ".npy");
}

static bool was_seen(const char *name) {
    return *name != '.' && !strchr(name, '/');
}

/* 1.0.0 trained on a folder's own token files or, if it had none, on its own .txt files. */
static const tg_listed_file *first_read_differently(const tg_file_list *list) {
    const tg_listed_file *end = list->files + list->count;
    bool had_tokens = false;
    for (const tg_listed_file *file = list->files; file < end; file++)
        had_tokens |= was_seen(file->name) && was_tokens(file->name);
    for (const tg_listed_file *file = list->files; file < end; file++) {
        const char *name = file->name;
        bool was_used = name == file->path ||
                        (was_seen(name) && !was_held_out(name) &&
                         (had_tokens ? was_tokens(name) : tg_has_extension(name, ".txt")));
        if (was_used != !file->left_out ||
            (was_used && was_tokens(name) != (file->facts.format == TG_DATA_TOKENS)))
            return file;
    }
    return NULL;
}

static tg_status refuse(tg_status status, const char *folder, const char *cause) {
    return tg_raise(status,
                    "the run in %s is of tilegrad 1.0.0, and cannot go on with this data: %s. To "
                    "go on from its weights, give --model %s and another --out",
                    folder, cause, folder);
}

tg_status tg_check_old_data(const tg_training *training, const json_t *earlier, const json_t *now) {
    const tg_dataset *data = &training->data;
    if (!is_old(earlier) || data->source_count != 1 || data->synthetic ||
        json_equal(fingerprint(earlier, "data"), fingerprint(now, "data")))
        return TG_OK;
    const tg_listed_file *file = first_read_differently(&data->sources->list);
    bool has_end_tokens = data->end_token >= 0 && data->sources->documents.documents > 1;
    char cause[512] = "the tokenizer's end token now stands between the documents of a folder";
    if (file)
        snprintf(cause, sizeof cause, "%s is now %s %s", file->path,
                 file->left_out ? "left out," : "trained on, as",
                 file->left_out ? file->left_out : file->read_as);
    return file || has_end_tokens ? refuse(TG_ERROR_ARGUMENT, training->folder, cause) : TG_OK;
}

tg_status tg_scope_pass_with_old_run(tg_scope scope, const char *folder) {
    if (tg_error() != TG_ERROR_FORMAT || !folder) return tg_scope_pass(scope);
    char cause[768];
    snprintf(cause, sizeof cause, "%s", tg_error_message());
    tg_scope_end(scope);

    /* The data's error is the one to tell of, whatever is wrong with the run's folder. */
    json_t *run = NULL;
    tg_scope reading = tg_scope_begin();
    tg_run_folder_read(folder, &run);
    tg_scope_end(reading);
    bool holds_old_run = is_old(run);
    json_decref(run);
    return holds_old_run ? refuse(TG_ERROR_FORMAT, folder, cause)
                         : tg_raise(TG_ERROR_FORMAT, "%s", cause);
}
