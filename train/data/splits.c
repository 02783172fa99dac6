/* A path is cut into words. Words such as "val" or "test" suggest a split, and the other words are
 * its subject. The suggestion is believed if the name is plain, as val.txt is, or if the other
 * files confirm it, as wiki.train.txt does for wiki.test.txt. */
#include "train/data/splits.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "io/support.h"

static const char *const split_words[TG_SPLITS] = {
    " train training ", " val valid validation dev eval ", " test testing "};

/* Words that go with a split's, as in val-00000-of-00004 and test_set. */
static const char filler_words[] = " of set data split shard part chunk txt json jsonl ";

/* What the words of one name, of a file or a folder, say. */
typedef struct {
    tg_split split; /* TG_SPLITS if no word is a split's */
    bool has_other_words, has_val, ends_in_split;
} name_words;

static bool is_letter(char letter) {
    return isalpha((unsigned char)letter) || (unsigned char)letter > 0x7f;
}

static bool is_among(const char *word, size_t length, const char *words) {
    char spaced[16];
    return length + 2 < sizeof spaced &&
           snprintf(spaced, sizeof spaced, " %.*s ", (int)length, word) > 0 &&
           strcasestr(words, spaced);
}

/* Classifies the words from `at` to `end`. Appends those that are neither a split's nor fillers to
 * `subject`, so that wiki_train_1 and wiki.valid both give "wiki". */
static name_words read_name(const char *at, const char *end, char *subject) {
    name_words found = {.split = TG_SPLITS};
    for (size_t length; at < end; at += length ? length : 1) {
        for (length = 0; at + length < end && is_letter(at[length]);) length++;
        if (length == 0 || is_among(at, length, filler_words)) continue;
        tg_split split = TG_SPLIT_TRAINING;
        while (split < TG_SPLITS && !is_among(at, length, split_words[split])) split++;
        if (split < found.split) found.split = split;
        found.has_val |= is_among(at, length, " val valid ");
        found.ends_in_split = split != TG_SPLITS;
        found.has_other_words |= split == TG_SPLITS;
        if (split == TG_SPLITS) strncat(subject, at, length);
    }
    return found;
}

typedef struct {
    char *subject;
    tg_split split; /* that its path suggests, or TG_SPLITS */
    bool is_plain;  /* the split holds whatever the other files are called */
} path_words;

/* Hugging Face names a shard SPLIT-00000-of-00004, perhaps with a hash after that. Returns where
 * SPLIT ends in the file's name, or NULL if it is no such shard of records. */
static const char *end_of_shards_split(const tg_listed_file *file) {
    if (!tg_holds_records(file->facts.format)) return NULL;
    for (const char *at = basename(file->name); (at = strchr(at, '-')); at++)
        if (fnmatch("-+([0-9])-of-[0-9]*", at, FNM_EXTMATCH) == 0) return at;
    return NULL;
}

size_t tg_stem_size(const tg_listed_file *file) {
    static const char megatrons[] = "_text_document";
    char *name = tg_unpacked_name(file->name);
    if (!name) return 0;
    const char *dot = strrchr(basename(name), '.');
    size_t size = dot ? (size_t)(dot - name) : strlen(name), ending = strlen(megatrons);
    if (file->facts.format == TG_DATA_TOKENS && size > ending &&
        strncmp(name + size - ending, megatrons, ending) == 0)
        size -= ending;
    free(name);
    return size;
}

/* Whether a name states its split beyond doubt. A text may have "test" in its title, but a file of
 * tokens or records is not named after a title, so less evidence is needed there. */
static bool is_plain(name_words name, tg_data_format format) {
    return !name.has_other_words || (name.has_val && name.ends_in_split) ||
           (format != TG_DATA_TEXT && (name.has_val || name.ends_in_split));
}

/* The outermost plain name decides, so train/test.txt is trained on. */
static path_words read_path(const tg_listed_file *file) {
    path_words found = {tg_zeroed(strlen(file->name) + 1, 1), TG_SPLITS, false};
    const char *shard = end_of_shards_split(file);
    const char *end = shard ? shard : file->name + tg_stem_size(file);
    for (const char *at = file->name; found.subject && at;) {
        const char *slash = strchr(at, '/');
        name_words name = read_name(at, slash ? slash : end, found.subject);
        if (name.split != TG_SPLITS && !found.is_plain) {
            found.split = name.split;
            found.is_plain = is_plain(name, file->facts.format) || (shard && !slash);
        }
        at = slash ? slash + 1 : NULL;
    }
    return found;
}

static bool suggests_held_out(const path_words *path) {
    return path->split == TG_SPLIT_VALIDATION || path->split == TG_SPLIT_TEST;
}

/* A doubtful name counts as held out if a training file has the same subject, or if all training
 * files have "train" in their names. */
static bool is_confirmed(const path_words *path, const path_words *all, size_t count) {
    bool has_named = false, has_unnamed = false;
    for (const path_words *other = all; other < all + count; other++) {
        if (!other->subject || suggests_held_out(other)) continue;
        if (strcasecmp(other->subject, path->subject) == 0) return true;
        *(other->split == TG_SPLIT_TRAINING ? &has_named : &has_unnamed) = true;
    }
    return has_named && !has_unnamed;
}

/* How usual the name of a shard's split is. A data set may have `unsupervised` beside `train`, or
 * `train_gen` and `train_prefs` beside `train_sft`, and those serve other ends. */
typedef enum { NO_SHARD, OTHER_NAME, FINE_TUNING_NAME, USUAL_NAME } shard_rank;

static shard_rank rank_of(const tg_listed_file *file) {
    const char *name = basename(file->name);
    const char *end = file->left_out ? NULL : end_of_shards_split(file);
    if (!end) return NO_SHARD;
    bool is_for_tuning = end - name > 4 && strncmp(end - 4, "_sft", 4) == 0;
    if (!is_among(name, (size_t)(end - name) - (is_for_tuning ? 4 : 0), split_words[file->split]))
        return OTHER_NAME;
    return is_for_tuning ? FINE_TUNING_NAME : USUAL_NAME;
}

static bool share_folder(const tg_listed_file *a, const tg_listed_file *b) {
    size_t size = (size_t)(basename(a->name) - a->name);
    return size == (size_t)(basename(b->name) - b->name) && strncmp(a->name, b->name, size) == 0;
}

/* Within each run of files from one folder, keeps the shards that have a split's most usual name.
 */
static void leave_out_other_splits(tg_file_list *list) {
    tg_listed_file *end = list->files + list->count;
    for (tg_listed_file *first = list->files, *past; first < end; first = past) {
        shard_rank best[TG_SPLITS] = {NO_SHARD};
        for (past = first; past < end && share_folder(first, past); past++)
            if (rank_of(past) > best[past->split]) best[past->split] = rank_of(past);
        for (tg_listed_file *file = first; file < past; file++)
            if (rank_of(file) != NO_SHARD && rank_of(file) < best[file->split])
                file->left_out = "as another of the data set's splits";
    }
}

tg_status tg_assign_splits(tg_file_list *list) {
    path_words *paths = tg_zeroed(list->count, sizeof *paths);
    if (!paths) return TG_ERROR_MEMORY;
    for (size_t i = 0; i < list->count; i++)
        if (!list->files[i].left_out) paths[i] = read_path(&list->files[i]);
    for (size_t i = 0; i < list->count; i++)
        if (paths[i].subject && suggests_held_out(&paths[i]) &&
            (paths[i].is_plain || is_confirmed(&paths[i], paths, list->count)))
            list->files[i].split = paths[i].split;
    for (size_t i = 0; i < list->count; i++) free(paths[i].subject);
    free(paths);
    leave_out_other_splits(list);
    return tg_error();
}
