/* Walking a corpus's folder, and the rules for which files to leave out. docs/data-formats.md
 * gives the same rules to users. */
#include "train/data/corpus_files.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "io/lock.h"
#include "io/megatron.h"
#include "io/paths.h"
#include "io/support.h"
#include "train/data/splits.h"

/* Patterns of names that are not data: what comes with a data set, or what tools leave in its
 * folder. */
static const char *const companions[] = {
    "readme?(.*)",
    "licen[cs]e?(.*)",
    "license-@(mit|apache)*",
    "copying?(.*)",
    "notice?(.*)",
    "citation.*(cff|bib)",
    "@(md5|sha1|sha256|sha512)sum?(s)?(.txt)",
    "*.@(md5|sha256)",
    "@(meta|metadata|dataset_info|dataset_infos|dataset_dict|config|stats).@(json|pkl|yaml)",
    "prepare.py",
    "*-GPTDataset-*description.txt",
    "@(tokenizer|tokenizer_config|special_tokens_map|vocab).json",
    "slurm-*.@(out|err)",
    "nohup.out",
    "thumbs.db",
    "desktop.ini",
    "__macosx",
    "__pycache__",
    "lost+found",
    "*~"};

/* The names that a text file in a folder may have; another name may be a stray log, and is refused.
 * A file that --data names directly may have any name. */
static const char text_names[] = "*.@(txt|text|md|markdown|rst|bin|npy)";

/* What the repository of a data set of records may also hold. Beside text these are refused, since
 * a script may be meant as text. */
static const char companions_of_records[] = "*.@(py|ipynb|sh|yaml|yml|png|jpg|jpeg|gif|svg)";

static bool matches(const char *pattern, const char *name) {
    return fnmatch(pattern, name, FNM_CASEFOLD | FNM_EXTMATCH) == 0;
}

/* The folders that the walk is within, from the innermost, to detect a link that would make it
 * loop. */
typedef struct ancestor {
    const char *path;
    const struct ancestor *parent;
} ancestor;

static const char *reason_to_pass(const char *path, const ancestor *within) {
    const char *name = basename(path);
    if (*name == '.') return "as hidden";
    for (size_t i = 0; i < TG_LENGTH(companions); i++)
        if (matches(companions[i], name)) return "as no part of the data";
    if (!tg_is_folder(path)) return NULL;
    if (tg_folder_has(path, "run.json") || tg_folder_has(path, TG_LOCK_FILE))
        return "as the output of a run";
    for (; within; within = within->parent)
        if (tg_is_same_file(path, within->path)) return "as a link to a folder above";
    return NULL;
}

static void recognize(tg_listed_file *file) {
    if (tg_recognize_data(file->path, &file->facts) != TG_OK) return;
    if (file->facts.format == TG_DATA_TRACE) file->left_out = "as the output of a run";
    /* An empty file of tokens or Parquet is a download that failed, and its reader says so. */
    tg_data_format format = file->facts.format;
    if (file->facts.size == 0 && (format == TG_DATA_TEXT || format == TG_DATA_JSON))
        file->left_out = "as empty";
    char *tokens = tg_megatron_tokens_of(file->path);
    if (tokens || format == TG_DATA_MEGATRON_ORDER) file->left_out = "as an index of Megatron's";
    free(tokens);
}

static int is_entry(const struct dirent *entry) {
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static void walk(const char *root, const char *prefix, const ancestor *folder, tg_file_list *list);

static void visit(const char *root, const char *name, const ancestor *folder, tg_file_list *list) {
    tg_listed_file *file = tg_file_list_add(list, root, name);
    if (file) file->left_out = reason_to_pass(file->path, folder);
    if (!file || file->left_out) return;
    if (!tg_is_folder(file->path)) {
        recognize(file);
        return;
    }
    char *path = file->path, *prefix = tg_text("%s/", name);
    list->count--; /* Its files take its place. */
    if (prefix) walk(root, prefix, &(ancestor){path, folder}, list);
    free(prefix);
    free(path);
}

static void walk(const char *root, const char *prefix, const ancestor *folder, tg_file_list *list) {
    struct dirent **entries = NULL;
    int count = scandir(folder->path, &entries, is_entry, versionsort);
    if (count < 0) tg_raise_errno("read the folder", folder->path);
    for (int i = 0; i < count; i++) {
        char *name = tg_error() == TG_OK ? tg_text("%s%s", prefix, entries[i]->d_name) : NULL;
        if (name) visit(root, name, folder, list);
        free(name);
        free(entries[i]);
    }
    free(entries);
}

static bool is_used_tokens(const tg_listed_file *file) {
    return !file->left_out && file->facts.format == TG_DATA_TOKENS;
}

/* Whether the token file was probably made from `source`: book.npy from book.txt, Megatron's
 * web_text_document.bin from web.jsonl or, in nanoGPT's folders, train.bin from input.txt. */
static bool is_source_of(const tg_listed_file *source, const tg_listed_file *tokens, size_t stem) {
    if (strncmp(source->name, tokens->name, stem) == 0 && source->name[stem] == '.' &&
        !strchr(source->name + stem, '/'))
        return true;
    return strcmp(source->name, "input.txt") == 0 && strstr(tokens->name, "train");
}

static void leave_out_sources(tg_file_list *list) {
    tg_listed_file *end = list->files + list->count;
    for (const tg_listed_file *tokens = list->files; tokens < end; tokens++) {
        if (!is_used_tokens(tokens)) continue;
        size_t stem = tg_stem_size(tokens);
        for (tg_listed_file *file = list->files; file < end; file++)
            if (!file->left_out && !is_used_tokens(file) && is_source_of(file, tokens, stem))
                file->left_out = "as the source of the token files";
    }
}

static void leave_out_companions_of_records(tg_file_list *list) {
    tg_listed_file *end = list->files + list->count;
    bool has_records = false;
    for (const tg_listed_file *file = list->files; file < end; file++)
        has_records |= !file->left_out && tg_holds_records(file->facts.format) &&
                       !matches(companions_of_records, file->name);
    for (tg_listed_file *file = list->files; has_records && file < end; file++)
        if (!file->left_out && matches(companions_of_records, file->name))
            file->left_out = "as no part of the data";
}

/* The split that serves as `part`, among those that the folder has. TG_SPLITS if the part is
 * optional and the folder lacks it. */
static tg_split choose_split(tg_data_part part, const tg_file_list *list) {
    bool has[TG_SPLITS] = {false};
    for (size_t i = 0; i < list->count; i++) has[list->files[i].split] |= !list->files[i].left_out;
    tg_split held_out = has[TG_SPLIT_VALIDATION] ? TG_SPLIT_VALIDATION
                        : has[TG_SPLIT_TEST]     ? TG_SPLIT_TEST
                                                 : TG_SPLIT_TRAINING;
    if (part == TG_PART_TRAINING) return has[TG_SPLIT_TRAINING] ? TG_SPLIT_TRAINING : held_out;
    if (part == TG_PART_HELD_OUT) return held_out;
    return has[TG_SPLIT_TRAINING] && held_out != TG_SPLIT_TRAINING ? held_out : TG_SPLITS;
}

static void keep_split(tg_file_list *list, tg_split wanted) {
    static const char *const reasons[TG_SPLITS] = {"as the training split",
                                                   "as the validation split", "as the test split"};
    for (tg_listed_file *file = list->files; file < list->files + list->count; file++)
        if (!file->left_out && file->split != wanted) file->left_out = reasons[file->split];
}

/* Megatron's users name a data set by its prefix, and some by its index. */
static void list_file(const char *name, tg_file_list *list) {
    char *tokens = tg_megatron_tokens_of(name);
    tg_listed_file *file = tg_file_list_add(list, NULL, tokens ? tokens : name);
    if (file) tg_recognize_data(file->path, &file->facts);
    free(tokens);
}

static void list_part(const char *name, tg_data_part part, tg_file_list *list) {
    if (!tg_is_folder(name)) {
        if (part != TG_PART_TEST_IF_ANY) list_file(name, list);
        return;
    }
    if (tg_folder_has(name, "x.npy") && tg_folder_has(name, "y.npy"))
        tg_raise(TG_ERROR_FORMAT, "%s holds a classifier's x.npy and y.npy, not tokens", name);
    walk(name, "", &(ancestor){name, NULL}, list);
    if (tg_error() != TG_OK || list->count == 0) return;
    leave_out_sources(list);
    leave_out_companions_of_records(list);
    if (tg_assign_splits(list) == TG_OK) keep_split(list, choose_split(part, list));
}

static bool has_same_content(const tg_listed_file *a, const tg_listed_file *b) {
    if (a->facts.size != b->facts.size || a->facts.head_checksum != b->facts.head_checksum)
        return false;
    if (tg_is_same_file(a->path, b->path)) return true;
    tg_bytes first = {0}, second = {0};
    bool is_same = tg_file_map(a->path, &first) == TG_OK &&
                   tg_file_map(b->path, &second) == TG_OK && first.size == second.size &&
                   memcmp(first.data, second.data, first.size) == 0;
    tg_file_unmap(&first);
    tg_file_unmap(&second);
    return is_same;
}

static const tg_listed_file *first_used(const tg_file_list *list) {
    for (size_t i = 0; i < list->count; i++)
        if (!list->files[i].left_out) return &list->files[i];
    return NULL;
}

/* Whether `file` holds the tokens of the held-out text or records `held`, going by their names.
 * Training on them would be training on the validation data. */
static bool is_made_of(const tg_listed_file *file, const tg_listed_file *held) {
    if (file->facts.format != TG_DATA_TOKENS || held->facts.format == TG_DATA_TOKENS) return false;
    const char *endings = held->name + tg_stem_size(held);
    int stem = (int)(file->name + tg_stem_size(file) - file->path);
    char *source = *endings ? tg_text("%.*s%s", stem, file->path, endings) : NULL;
    bool is_source = source && tg_is_same_file(source, held->path);
    free(source);
    return is_source;
}

static void leave_out_validation(const char *name, const char *validation, tg_file_list *list) {
    tg_file_list held = {0};
    if (!validation)
        list_part(name, TG_PART_TEST_IF_ANY, &held);
    else if (strcmp(validation, "synthetic") != 0)
        list_part(validation, TG_PART_HELD_OUT, &held);
    for (size_t h = 0; h < held.count; h++) {
        const tg_listed_file *other = &held.files[h];
        for (size_t i = 0; !other->left_out && i < list->count; i++) {
            tg_listed_file *file = &list->files[i];
            if (!file->left_out && (has_same_content(file, other) || is_made_of(file, other)))
                file->left_out = "as the validation data";
        }
    }
    tg_file_list_free(&held);
    if (!first_used(list)) tg_refuse_same_data(name, validation ? validation : name);
}

tg_status tg_check_disjoint(const tg_file_list *training, const tg_file_list *validation) {
    for (const tg_listed_file *held = validation->files;
         held < validation->files + validation->count; held++)
        for (size_t i = 0; !held->left_out && i < training->count; i++) {
            const tg_listed_file *file = &training->files[i];
            if (!file->left_out && (has_same_content(file, held) || is_made_of(file, held)))
                return tg_raise(TG_ERROR_ARGUMENT,
                                "%s would be trained on, but it is the held-out %s of another "
                                "--data; leave it out, or validate on other data with --val or "
                                "--hold-out",
                                file->path, held->path);
        }
    return tg_error();
}

static void check_format(const char *name, const tg_listed_file *file) {
    tg_check_data_format(file->path, file->facts.format);
    if (file->facts.format != TG_DATA_TEXT || file->name == file->path) return;
    char *unpacked = tg_unpacked_name(file->name);
    if (unpacked && !matches(text_names, unpacked))
        tg_raise(TG_ERROR_FORMAT,
                 "%s is not named as text (.txt, .md, .rst), records (.jsonl, .json, .parquet) or "
                 "tokens (.bin, .npy); rename it, or move it out of %s",
                 file->path, name);
    free(unpacked);
}

/* Whether they are probably one file in two forms, as a.txt and a.txt.gz or a.jsonl and a.parquet
 * are. Training on both would count each document twice. */
static bool are_twins(const tg_listed_file *a, const tg_listed_file *b) {
    size_t stem = tg_stem_size(a);
    if (stem != tg_stem_size(b) || strncmp(a->name, b->name, stem) != 0) return false;
    char *first = tg_unpacked_name(a->name), *second = tg_unpacked_name(b->name);
    bool unpack_alike = first && second && strcmp(first, second) == 0;
    free(first);
    free(second);
    bool have_endings = matches("*.@(json|jsonl|ndjson|parquet)?(.gz|.zst)", a->name);
    return unpack_alike || (have_endings && tg_holds_records(b->facts.format));
}

static void check_neighbours(const char *name, const tg_listed_file *a, const tg_listed_file *b) {
    tg_data_format first = a->facts.format, second = b->facts.format;
    if (first != second && !(tg_holds_records(first) && tg_holds_records(second)))
        tg_raise(TG_ERROR_FORMAT,
                 "%s holds both %s, in %s, and %s, in %s, and one may be made of the other; keep "
                 "only one kind there",
                 name, tg_data_format_name(first), a->name, tg_data_format_name(second), b->name);
    else if (are_twins(a, b))
        tg_raise(TG_ERROR_FORMAT,
                 "%s holds both %s and %s, which may be the same data twice; keep only one there, "
                 "or rename one",
                 name, a->name, b->name);
}

static void check_formats(const char *name, const tg_file_list *list) {
    const tg_listed_file *end = list->files + list->count, *previous = NULL;
    for (const tg_listed_file *file = list->files; file < end; file++)
        if (!file->left_out) check_format(name, file);
    for (const tg_listed_file *file = list->files; file < end; file++) {
        if (file->left_out) continue;
        if (previous) check_neighbours(name, previous, file);
        previous = file;
    }
}

static void refuse_empty(const char *name, const tg_file_list *list) {
    static const char nothing[] = "holds no token files (.bin, .npy), no text (.txt, .md, .rst) "
                                  "and no records (.jsonl, .json, .parquet)";
    if (list->count == 0)
        tg_raise(TG_ERROR_IO, "%s %s", name, nothing);
    else
        tg_raise(TG_ERROR_IO, "%s %s; %s is left out, %s", name, nothing, list->files[0].name,
                 list->files[0].left_out);
}

tg_status tg_choose_corpus_files(const char *name, tg_data_part part, const char *validation,
                                 tg_file_list *list) {
    tg_scope scope = tg_scope_begin();
    list_part(name, part, list);
    if (tg_error() == TG_OK && !first_used(list) && part != TG_PART_TEST_IF_ANY)
        refuse_empty(name, list);
    if (tg_error() == TG_OK && part == TG_PART_TRAINING)
        leave_out_validation(name, validation, list);
    if (tg_error() == TG_OK) check_formats(name, list);
    return tg_scope_pass(scope);
}
