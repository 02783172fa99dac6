#include "train/corpus.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "io/support.h"

/* A wrong tokenizer shows in the first tokens, and checking all would grow with the corpus. */
enum { SYNTHETIC_TOKENS = 1 << 16, CHECKED_AT_START = 1 << 20, CHECKED_AT_ONCE = 1 << 12 };

static bool is_token_file(const char *name) {
    return tg_has_extension(name, ".bin") || tg_has_extension(name, ".npy");
}

static void add_file(const char *path, tg_model *model, tg_dataset *dataset) {
    if (is_token_file(path) || !tg_file_exists(path)) {
        tg_tokens_add_file(&dataset->tokens, path);
        return;
    }
    dataset->tokenizer = tg_vocabulary_tokenizer(&model->vocabulary);
    if (dataset->tokenizer) tg_tokens_add_text(&dataset->tokens, path, dataset->tokenizer);
}

typedef enum { TRAINING, VALIDATION, TEST, ROLES } role;

static bool has_word(const char *name, const char *word) {
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    while (*(name += strcspn(name, letters))) {
        size_t length = strspn(name, letters);
        if (length == strlen(word) && strncasecmp(name, word, length) == 0) return true;
        name += length;
    }
    return false;
}

static role role_of(const char *name) {
    if (has_word(name, "train")) return TRAINING;
    if (has_word(name, "val") || has_word(name, "valid") || has_word(name, "validation"))
        return VALIDATION;
    return has_word(name, "test") ? TEST : TRAINING;
}

/* ROLES if the folder lacks an optional part. */
static role choose_role(tg_data_part part, const bool *present) {
    role held_out = present[VALIDATION] ? VALIDATION : present[TEST] ? TEST : TRAINING;
    if (part == TG_PART_TRAINING) return present[TRAINING] ? TRAINING : held_out;
    if (part == TG_PART_HELD_OUT) return held_out;
    return present[TRAINING] && held_out != TRAINING ? held_out : ROLES;
}

static int lists_tokens(const struct dirent *entry) {
    return entry->d_name[0] != '.' && is_token_file(entry->d_name);
}

static int lists_text(const struct dirent *entry) {
    return entry->d_name[0] != '.' && tg_has_extension(entry->d_name, ".txt");
}

/* Text counts only where there are no token files, which are often kept beside their source. False
 * if the folder lacks an optional part. */
static bool add_folder(const char *folder, tg_data_part part, tg_model *model,
                       tg_dataset *dataset) {
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, lists_tokens, versionsort);
    if (count == 0) {
        free(entries);
        count = scandir(folder, &entries, lists_text, versionsort);
    }
    if (count < 0) return tg_raise_errno("read the folder", folder) == TG_OK;
    if (count == 0)
        tg_raise(TG_ERROR_IO, "%s holds no token files (.bin, .npy) and no text (.txt)", folder);
    if (tg_folder_has(folder, "x.npy") && tg_folder_has(folder, "y.npy"))
        tg_raise(TG_ERROR_FORMAT, "%s holds a classifier's x.npy and y.npy, not tokens", folder);

    bool present[ROLES] = {false};
    for (int i = 0; i < count; i++) present[role_of(entries[i]->d_name)] = true;
    role wanted = choose_role(part, present);
    for (int i = 0; i < count; i++) {
        bool is_wanted = tg_error() == TG_OK && role_of(entries[i]->d_name) == wanted;
        char *path = is_wanted ? tg_text("%s/%s", folder, entries[i]->d_name) : NULL;
        if (path) add_file(path, model, dataset);
        free(path);
        free(entries[i]);
    }
    free(entries);
    return wanted != ROLES;
}

static void add_synthetic(tg_dataset *dataset, uint64_t seed) {
    int64_t count = (dataset->seq > SYNTHETIC_TOKENS ? dataset->seq : SYNTHETIC_TOKENS) + 1;
    tg_generator *generator = tg_synthetic_generator(seed);
    if (!generator) return;
    dataset->synthetic = true;
    tg_tokens_add_tensor(
        &dataset->tokens, "synthetic",
        tg_random_integers(generator, TG_SHAPE(count), 0, dataset->vocabulary, TG_I32));
    tg_generator_free(generator);
}

/* Text has been read already, so all of it is checked. */
static void check_tokens(const tg_dataset *dataset, const char *name) {
    int64_t count = dataset->tokens.count;
    if (count <= dataset->seq)
        tg_raise(TG_ERROR_DATA,
                 "%s is shorter than one sample: it has %" PRId64 " tokens, and --seq %" PRId64
                 " needs %" PRId64,
                 name, count, dataset->seq, dataset->seq + 1);
    if (!dataset->tokenizer && count > CHECKED_AT_START) count = CHECKED_AT_START;
    int32_t ids[CHECKED_AT_ONCE];
    for (int64_t first = 0; first < count && tg_error() == TG_OK; first += CHECKED_AT_ONCE)
        tg_tokens_read(&dataset->tokens, first,
                       count - first < CHECKED_AT_ONCE ? count - first : CHECKED_AT_ONCE,
                       dataset->vocabulary, ids);
}

tg_status tg_corpus_open(const char *name, tg_data_part part, tg_model *model, int64_t seq,
                         uint64_t seed, tg_dataset *dataset) {
    *dataset = (tg_dataset){.seq = seq, .vocabulary = model->language->vocabulary};
    tg_scope scope = tg_scope_begin();
    bool is_synthetic = strcmp(name, "synthetic") == 0, is_present = part != TG_PART_TEST_IF_ANY;
    if (!is_synthetic && tg_is_folder(name))
        is_present = add_folder(name, part, model, dataset);
    else if (is_present && is_synthetic)
        add_synthetic(dataset, seed);
    else if (is_present)
        add_file(name, model, dataset);
    if (is_present && tg_error() == TG_OK) {
        check_tokens(dataset, name);
        dataset->count = (dataset->tokens.count - 1) / seq;
    }
    return tg_scope_pass(scope);
}
