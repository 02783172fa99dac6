/* The names under which a classifier's files are recognized, and the search for them. */
#include "train/data/classifier_files.h"

#include <dirent.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "io/paths.h"
#include "io/support.h"
#include "io/tensor_formats.h"

static const char fashion_mnist_folder[] = "/usr/share/datasets/fashion-mnist";

/* A pattern's first group is the prefix that names a data set, as in emnist-digits-train-images. */
typedef struct {
    const char *usual_name, *pattern;
} file_role;

#define IDX_PATTERN(part, content)                                                                 \
    "^([^.].*[-_.]|)(" part ")[-_.]" content "([-_.]idx[0-9]?)?([-_.]ubyte)?(\\.gz)?$"

typedef struct {
    file_role samples, labels;
    tg_status (*parse)(tg_bytes, tg_array *);
} layout;

static const layout npy_layout = {{"x.npy", "^()x\\.npy$"}, {"y.npy", "^()y\\.npy$"}, tg_parse_npy};
static const layout idx_training = {{"train-images-idx3-ubyte", IDX_PATTERN("train", "images")},
                                    {"train-labels-idx1-ubyte", IDX_PATTERN("train", "labels")},
                                    tg_parse_idx};
static const layout idx_test = {{"t10k-images-idx3-ubyte", IDX_PATTERN("t10k|test", "images")},
                                {"t10k-labels-idx1-ubyte", IDX_PATTERN("t10k|test", "labels")},
                                tg_parse_idx};

static bool have_one_prefix(const regex_t *pattern, const char *a, const char *b) {
    regmatch_t in_a[2], in_b[2];
    return regexec(pattern, a, 2, in_a, 0) == 0 && regexec(pattern, b, 2, in_b, 0) == 0 &&
           in_a[1].rm_eo == in_b[1].rm_eo && strncasecmp(a, b, (size_t)in_a[1].rm_eo) == 0;
}

/* Of several spellings of one file, takes the first in the alphabet. A folder counts only if there
 * is no such file. */
static char *search(const char *folder, const regex_t *pattern) {
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, alphasort);
    if (count < 0) {
        tg_raise_errno("read the folder", folder);
        return NULL;
    }
    const char *first = NULL;
    char *path = NULL;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (regexec(pattern, name, 0, NULL, 0) != 0) continue;
        if (!first) first = name;
        if (!have_one_prefix(pattern, first, name))
            tg_raise(TG_ERROR_FORMAT, "%s holds both %s and %s; give each data set its own folder",
                     folder, first, name);
        if (path && !tg_is_folder(path)) continue;
        free(path);
        path = tg_text("%s/%s", folder, name);
    }
    for (int i = 0; i < count; i++) free(entries[i]);
    free(entries);
    return path;
}

static char *find_file(const char *folder, file_role role) {
    regex_t pattern;
    if (regcomp(&pattern, role.pattern, REG_EXTENDED | REG_ICASE) != 0) {
        tg_raise(TG_ERROR_MEMORY, "no memory to search %s", folder);
        return NULL;
    }
    char *path = search(folder, &pattern);
    /* Some unpackers put the file in a folder of its own name. */
    if (path && tg_is_folder(path)) {
        char *within = search(path, &pattern);
        free(path);
        path = within;
    }
    regfree(&pattern);
    return path;
}

/* True if the folder has either file; having only one is an error. */
static bool find_pair(const char *folder, const layout *wanted, tg_data_files *files) {
    *files = (tg_data_files){find_file(folder, wanted->samples), find_file(folder, wanted->labels),
                             wanted->parse, wanted == &idx_test};
    const char *found = files->samples ? files->samples : files->labels;
    if (found && !(files->samples && files->labels))
        tg_raise(TG_ERROR_IO, "%s is missing from %s, which has %s",
                 (files->samples ? wanted->labels : wanted->samples).usual_name, folder,
                 basename(found));
    return found != NULL;
}

static void find_part(const char *folder, tg_data_part part, tg_data_files *files) {
    if (find_pair(folder, &npy_layout, files)) {
        if (part == TG_PART_TEST_IF_ANY) tg_data_files_free(files);
        return;
    }
    if (part != TG_PART_TRAINING && find_pair(folder, &idx_test, files)) return;
    if (part == TG_PART_TEST_IF_ANY || find_pair(folder, &idx_training, files)) return;
    tg_raise(TG_ERROR_IO, "%s holds no data: expected x.npy and y.npy, or IDX files such as %s",
             folder, idx_training.samples.usual_name);
}

static const char *folder_of(const char *name) {
    return strcmp(name, "fashion-mnist") == 0 ? fashion_mnist_folder : name;
}

tg_status tg_find_data_files(const char *name, tg_data_part part, tg_data_files *files) {
    *files = (tg_data_files){0};
    const char *folder = folder_of(name);
    if (folder == fashion_mnist_folder && !tg_is_folder(folder))
        return tg_raise(
            TG_ERROR_IO,
            "%s is missing: install the package dataset-fashion-mnist, or give --data a "
            "folder of IDX files",
            folder);
    if (tg_file_exists(folder) && !tg_is_folder(folder))
        return tg_raise(
            TG_ERROR_IO,
            "%s is a file; name the folder that holds x.npy and y.npy, or the IDX files", folder);
    tg_scope scope = tg_scope_begin();
    find_part(folder, part, files);
    return tg_scope_pass(scope);
}

static bool is_named(const char *name, const char *text) {
    regex_t pattern;
    if (regcomp(&pattern, text, REG_EXTENDED | REG_ICASE | REG_NOSUB) != 0) {
        tg_raise(TG_ERROR_MEMORY, "no memory to look at %s", name);
        return false;
    }
    bool matches = regexec(&pattern, name, 0, NULL, 0) == 0;
    regfree(&pattern);
    return matches;
}

static bool is_of(const layout *kind, const char *name) {
    return is_named(name, kind->samples.pattern) || is_named(name, kind->labels.pattern);
}

static int looks_like_data(const struct dirent *entry) {
    return is_named(entry->d_name,
                    "^[^.].*(\\.np[yz]|ubyte|idx[0-9]|[-_.](images|labels))(\\.gz)?$");
}

static bool holds_data(const char *folder) {
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, looks_like_data, NULL);
    for (int i = 0; i < count; i++) free(entries[i]);
    free(entries);
    return count > 0;
}

/* Why it is right to leave this entry out. NULL if it looks like data, which the user would not
 * expect to be ignored. */
static const char *reason_unused(const tg_listed_file *file, const struct dirent *entry,
                                 const tg_data_files *files, const char *validation) {
    if (files->parse == tg_parse_idx && is_of(&idx_test, file->name))
        return files->is_test_set ? "as another copy" : "as the test split";
    if (files->parse == tg_parse_idx && is_of(&idx_training, file->name))
        return files->is_test_set ? "as the training split" : "as another copy";
    if (validation && tg_is_same_file(file->path, validation)) return "as the validation data";
    bool is_data = tg_is_folder(file->path) ? holds_data(file->path) : looks_like_data(entry);
    return is_data && *file->name != '.' ? NULL : "as no part of the data";
}

static bool leads_to(const tg_listed_file *file, const char *path) {
    size_t length = strlen(file->path);
    return strncmp(file->path, path, length) == 0 && (!path[length] || path[length] == '/');
}

static void list_entry(const char *folder, const struct dirent *entry, const tg_data_files *files,
                       const char *validation, tg_file_list *list) {
    if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0) return;
    tg_listed_file *file = tg_file_list_add(list, folder, entry->d_name);
    if (!file) return;
    if (leads_to(file, files->samples)) file->read_as = "samples";
    if (leads_to(file, files->labels)) file->read_as = "labels";
    if (file->read_as) return;
    file->left_out = reason_unused(file, entry, files, validation);
    if (!file->left_out)
        tg_raise(TG_ERROR_FORMAT,
                 "%s would not be used beside %s and %s; give each data set its own folder, and "
                 "name a held-out one with --val",
                 file->path, basename(files->samples), basename(files->labels));
}

tg_status tg_list_data_files(const char *name, const tg_data_files *files, const char *validation,
                             tg_file_list *list) {
    const char *folder = folder_of(name);
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, versionsort);
    if (count < 0) return tg_raise_errno("read the folder", folder);
    tg_scope scope = tg_scope_begin();
    for (int i = 0; i < count; i++) {
        if (tg_error() == TG_OK) list_entry(folder, entries[i], files, validation, list);
        free(entries[i]);
    }
    free(entries);
    return tg_scope_pass(scope);
}

void tg_data_files_free(tg_data_files *files) {
    free(files->samples);
    free(files->labels);
    *files = (tg_data_files){0};
}
