/* Joining the chosen files into one sequence of tokens, and checking it against the model. */
#include "train/data/corpus.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "io/support.h"
#include "train/data/corpus_files.h"

/* Only the start of token files is checked against the vocabulary when they are opened. Tokens of a
 * wrong tokenizer show there, and checking all would delay the start of a large corpus. */
enum { SYNTHETIC_TOKENS = 1 << 16, CHECKED_AT_START = 1 << 20, CHECKED_AT_ONCE = 1 << 12 };

/* The token to put between documents: the tokenizer's end token, or else the config's. Negative if
 * the model has neither. */
static int32_t end_token_of(const tg_opened_model *model, const tg_tokenizer *tokenizer) {
    int64_t vocabulary = tg_model_size(model->handle, TG_MODEL_VOCABULARY);
    int32_t own = tg_tokenizer_end_token(tokenizer);
    if (own >= 0 && own < vocabulary) return own;
    const json_t *stated = json_object_get(model->config, "eos_token_id");
    if (json_is_array(stated)) stated = json_array_get(stated, 0);
    json_int_t id = json_is_integer(stated) ? json_integer_value(stated) : -1;
    return id >= 0 && id < vocabulary ? (int32_t)id : -1;
}

/* `end_token` is looked up once, when the second document comes. */
static void add_document(const char *path, const tg_opened_model *model, int32_t *end_token,
                         tg_dataset *dataset) {
    dataset->tokenizer = tg_model_tokenizer(model->handle);
    if (!dataset->tokenizer) return;
    if (dataset->tokens.shard_count == 1 && !tg_tokenizer_is_bytes(dataset->tokenizer))
        *end_token = end_token_of(model, dataset->tokenizer);
    dataset->has_end_tokens = *end_token >= 0;
    if (dataset->has_end_tokens) tg_tokens_end_document(&dataset->tokens, *end_token);
    if (tg_error() == TG_OK) tg_tokens_add_text(&dataset->tokens, path, dataset->tokenizer);
}

static void add_files(const tg_opened_model *model, tg_dataset *dataset) {
    int32_t end_token = -1;
    for (size_t i = 0; i < dataset->list.count && tg_error() == TG_OK; i++) {
        tg_listed_file *file = &dataset->list.files[i];
        if (file->left_out) continue;
        file->read_as = tg_data_format_name(file->facts.format);
        if (file->facts.format == TG_DATA_TOKENS)
            tg_tokens_add_file(&dataset->tokens, file->path);
        else
            add_document(file->path, model, &end_token, dataset);
    }
}

static void add_synthetic(tg_dataset *dataset, tg_data_part part, uint64_t seed) {
    int64_t count = (dataset->seq > SYNTHETIC_TOKENS ? dataset->seq : SYNTHETIC_TOKENS) + 1;
    int32_t *ids = tg_zeroed((size_t)count, sizeof *ids);
    if (!ids) return;
    dataset->synthetic = true;
    tg_generator_state state = tg_synthetic_state(seed, part);
    for (int64_t i = 0; i < count; i++)
        ids[i] = (int32_t)tg_random_integer_at(state, 0, dataset->vocabulary, i);
    tg_tokens_add_ids(&dataset->tokens, "synthetic", ids, (size_t)count);
}

/* Tokens that were made from text are in memory already, so all of those are checked. */
static void check_tokens(const tg_dataset *dataset, const char *name) {
    int64_t count = dataset->tokens.count;
    if (count <= dataset->seq)
        tg_raise(TG_ERROR_DATA,
                 "%s is shorter than one sample: it has %" PRId64 " tokens, and --seq %" PRId64
                 " needs %" PRId64,
                 name, count, dataset->seq, dataset->seq + 1);
    if (tg_error() != TG_OK) return;
    if (!dataset->tokenizer && count > CHECKED_AT_START) count = CHECKED_AT_START;
    tg_scope scope = tg_scope_begin();
    int32_t ids[CHECKED_AT_ONCE];
    for (int64_t first = 0; first < count && tg_error() == TG_OK; first += CHECKED_AT_ONCE)
        tg_tokens_read(&dataset->tokens, first,
                       count - first < CHECKED_AT_ONCE ? count - first : CHECKED_AT_ONCE,
                       dataset->vocabulary, ids);
    if (tg_error() != TG_ERROR_DATA || !dataset->tokenizer) {
        tg_scope_pass(scope);
        return;
    }
    tg_scope_end(scope);
    char *cause = tg_text("%s", tg_error_message());
    if (cause)
        tg_raise(TG_ERROR_DATA,
                 "%s. The tokenizer has more tokens; --grow-embedding adds rows for them", cause);
    free(cause);
}

tg_status tg_corpus_open(const char *name, tg_data_part part, const char *validation,
                         const tg_opened_model *model, int64_t seq, uint64_t seed,
                         tg_dataset *dataset) {
    *dataset =
        (tg_dataset){.seq = seq, .vocabulary = tg_model_size(model->handle, TG_MODEL_VOCABULARY)};
    tg_scope scope = tg_scope_begin();
    bool is_synthetic = strcmp(name, "synthetic") == 0;
    if (is_synthetic && part != TG_PART_TEST_IF_ANY) add_synthetic(dataset, part, seed);
    if (!is_synthetic && tg_choose_corpus_files(name, part, validation, &dataset->list) == TG_OK)
        add_files(model, dataset);
    if (part == TG_PART_TEST_IF_ANY) tg_file_list_keep_used(&dataset->list);
    if (tg_error() == TG_OK && (part != TG_PART_TEST_IF_ANY || dataset->list.count > 0)) {
        check_tokens(dataset, name);
        dataset->count = (dataset->tokens.count - 1) / seq;
    }
    return tg_scope_pass(scope);
}
