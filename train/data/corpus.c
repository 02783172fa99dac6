/* Joining the sources' files into one sequence of tokens, and checking it against the model. */
#include "train/data/corpus.h"

#include <stdlib.h>
#include <string.h>
#include <tilegrad/ranks.h>

#include "io/support.h"
#include "train/data/corpus_files.h"

/* Only the start of token files is checked against the vocabulary when they are opened. Tokens of a
 * wrong tokenizer show there, and checking all would delay the start of a large corpus. */
enum { SYNTHETIC_TOKENS = 1 << 16, CHECKED_AT_START = 1 << 20, CHECKED_AT_ONCE = 1 << 12 };

/* Files of fewer bytes are tokenized in a moment, and are not worth keeping tokens for. */
enum { FEWEST_CACHED_BYTES = 1 << 18 };

/* The token to put between documents: the tokenizer's end token, or else the config's. Negative if
 * the model has neither. */
static int32_t end_token_of(const tg_opened_model *model) {
    const tg_tokenizer *tokenizer = tg_model_tokenizer(model->handle);
    if (!tokenizer || tg_tokenizer_is_bytes(tokenizer)) return -1;
    int64_t vocabulary = tg_model_size(model->handle, TG_MODEL_VOCABULARY);
    int32_t own = tg_tokenizer_end_token(tokenizer);
    if (own >= 0 && own < vocabulary) return own;
    const json_t *stated = json_object_get(model->config, "eos_token_id");
    if (json_is_array(stated)) stated = json_array_get(stated, 0);
    json_int_t id = json_is_integer(stated) ? json_integer_value(stated) : -1;
    return id >= 0 && id < vocabulary ? (int32_t)id : -1;
}

tg_tokenizing tg_tokenizing_of(const tg_opened_model *model, const tg_data_options *options) {
    return (tg_tokenizing){model->handle, options->rendering, end_token_of(model),
                           .progressed = options->progressed, .context = options->context};
}

static int64_t used_bytes(const tg_file_list *list) {
    int64_t size = 0;
    for (size_t i = 0; i < list->count; i++)
        if (!list->files[i].left_out) size += list->files[i].facts.size;
    return size;
}

bool tg_needs_tokenizing(const tg_file_list *list) {
    for (size_t i = 0; i < list->count; i++) {
        tg_data_format format = list->files[i].facts.format;
        if (!list->files[i].left_out)
            return format == TG_DATA_TEXT || format == TG_DATA_JSON || format == TG_DATA_PARQUET;
    }
    return false;
}

static void tokenize(const tg_corpus_request *request, tg_source *source, tg_dataset *dataset) {
    tg_tokenizing how = tg_tokenizing_of(request->model, request->options);
    int64_t is_large = used_bytes(&source->list) >= FEWEST_CACHED_BYTES;
    if (tg_share_status(tg_error()) != TG_OK || tg_agree_on_max(&is_large, 1) != TG_OK) return;
    char *cache = is_large && request->make_cache ? request->make_cache(request->context) : NULL;
    how.cache = cache;
    if (tg_error() == TG_OK)
        tg_tokenize_files(&how, &source->list, &dataset->tokens, &source->documents);
    free(cache);
    dataset->tokenizer = tg_model_tokenizer(request->model->handle);
    dataset->end_token = how.end_token;
    dataset->is_packed |= source->documents.examples != NULL;
    for (int64_t i = 0; source->documents.examples && i < source->documents.documents; i++) {
        const tg_example *example = &source->documents.examples[i];
        if (example->trained > 0 && example->length > source->longest)
            source->longest = example->length;
    }
}

static void map_token_files(const tg_source *source, tg_dataset *dataset) {
    tg_tokens *tokens = &dataset->tokens;
    for (size_t i = 0; i < source->list.count && tg_error() == TG_OK; i++)
        if (!source->list.files[i].left_out) tg_tokens_add_file(tokens, source->list.files[i].path);
    int64_t past = source->first_token + CHECKED_AT_START;
    if (past > tokens->count) past = tokens->count;
    int32_t ids[CHECKED_AT_ONCE];
    for (int64_t at = source->first_token; at < past && tg_error() == TG_OK; at += CHECKED_AT_ONCE)
        tg_tokens_read(tokens, at, past - at < CHECKED_AT_ONCE ? past - at : CHECKED_AT_ONCE,
                       dataset->vocabulary, ids);
}

static void read_source(const tg_corpus_request *request, tg_source *source, tg_dataset *dataset) {
    source->first_token = dataset->tokens.count;
    if (tg_needs_tokenizing(&source->list))
        tokenize(request, source, dataset);
    else
        map_token_files(source, dataset);
    source->token_count = dataset->tokens.count - source->first_token;
    for (tg_listed_file *file = source->list.files; file < source->list.files + source->list.count;
         file++)
        if (!file->left_out) file->read_as = tg_data_format_name(file->facts.format);
}

/* A source with no files for an optional part is dropped. */
static void choose_files(const tg_corpus_request *request, const char *name, tg_dataset *dataset) {
    tg_source source = {.name = name};
    if (strcmp(name, "synthetic") == 0) {
        if (request->options->sources[1])
            tg_raise(TG_ERROR_ARGUMENT, "--data synthetic cannot be mixed with other data");
        dataset->synthetic = request->part != TG_PART_TEST_IF_ANY;
    } else {
        tg_choose_corpus_files(name, request->part, request->validation, &source.list);
        if (request->part == TG_PART_TEST_IF_ANY) tg_file_list_keep_used(&source.list);
    }
    if (source.list.count > 0 || dataset->synthetic)
        dataset->sources[dataset->source_count++] = source;
    else
        tg_source_free(&source);
}

tg_status tg_corpus_open(const tg_corpus_request *request, tg_dataset *dataset) {
    const char *const *names = request->options->sources;
    size_t count = 0;
    while (names[count]) count++;
    tg_scope scope = tg_scope_begin();
    *dataset =
        (tg_dataset){.sources = tg_zeroed(count, sizeof(tg_source)),
                     .vocabulary = tg_model_size(request->model->handle, TG_MODEL_VOCABULARY),
                     .end_token = -1,
                     .synthetic_state = tg_synthetic_state(request->seed, request->part)};
    /* Every name is tried before the first source is tokenized, which may take hours. */
    for (size_t i = 0; i < count && tg_error() == TG_OK; i++)
        choose_files(request, names[i], dataset);
    for (int i = 0; i < dataset->source_count && !dataset->synthetic && tg_error() == TG_OK; i++)
        read_source(request, &dataset->sources[i], dataset);
    return tg_scope_pass(scope);
}

static void add_synthetic(tg_dataset *dataset) {
    int64_t count = (dataset->seq > SYNTHETIC_TOKENS ? dataset->seq : SYNTHETIC_TOKENS) + 1;
    int32_t *ids = tg_zeroed((size_t)count, sizeof *ids);
    if (!ids) return;
    for (int64_t i = 0; i < count; i++)
        ids[i] = (int32_t)tg_random_integer_at(dataset->synthetic_state, 0, dataset->vocabulary, i);
    tg_tokens_add_ids(&dataset->tokens, "synthetic", ids, (size_t)count);
    dataset->sources[0].token_count = count;
}

tg_status tg_corpus_cut(tg_dataset *dataset, const tg_data_options *options, int64_t seq,
                        bool is_held_out) {
    tg_scope scope = tg_scope_begin();
    dataset->seq = seq;
    if (dataset->synthetic) add_synthetic(dataset);
    for (int i = 0; i < dataset->source_count && tg_error() == TG_OK; i++) {
        tg_source *source = &dataset->sources[i];
        tg_cut_source(source, tg_format_of_rows(dataset), options, is_held_out);
        dataset->count += source->rows;
        dataset->counts.tokens += source->counts.tokens;
        dataset->counts.trained += source->counts.trained;
    }
    if (is_held_out && dataset->count == 0)
        tg_raise(TG_ERROR_DATA, "%s is too small for --hold-out to take any of it",
                 options->sources[0]);
    return tg_scope_pass(scope);
}

int64_t tg_longest_example(const tg_dataset *dataset) {
    int64_t longest = 0;
    for (int i = 0; i < dataset->source_count; i++)
        if (dataset->sources[i].longest > longest) longest = dataset->sources[i].longest;
    return longest;
}
