/* The generate command: from a prompt to text that appears as it is made. */
#include <stdlib.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/progress.h"
#include "io/json.h"
#include "io/support.h"
#include "train/rehearsal.h"

typedef struct {
    const tg_tokenizer *tokenizer;
    tg_model *model;
    tg_token_printer *printer;
    FILE *out;
    json_t *tokens;
} writer;

static bool write_token(void *context, int32_t token) {
    writer *self = context;
    json_array_append_new(self->tokens, json_integer(token));
    if (tg_model_ends_text(self->model, token)) return false;
    tg_print_token(self->printer, token);
    return fflush(self->out) == 0;
}

/* A prompt made with a chat template already starts with the tokens that the tokenizer puts before
 * each text. They are then there twice, so one copy is dropped. */
static void drop_second_start(const tg_tokenizer *tokenizer, int32_t *ids, size_t *count) {
    size_t size = tg_tokenizer_prefix_size(tokenizer);
    if (*count < 2 * size || memcmp(ids, ids + size, size * sizeof *ids) != 0) return;
    *count -= size;
    memmove(ids, ids + size, *count * sizeof *ids);
}

/* The prompt's tokens, which the caller frees. A model needs at least one, so an empty prompt
 * becomes `first`, the model's bos_token_id, or a line end if it has none. */
static int32_t *read_prompt(const char *prompt, const tg_tokenizer *tokenizer, int32_t first,
                            size_t *count) {
    tg_scope scope = tg_scope_begin();
    size_t dropped;
    int32_t *ids = tg_tokenize_whole(tokenizer, prompt, strlen(prompt), count, &dropped);
    if (ids && dropped > 0)
        fprintf(stderr, "prompt: dropped %zu byte%s that the tokenizer has no token for\n", dropped,
                dropped == 1 ? "" : "s");
    if (ids) drop_second_start(tokenizer, ids, count);
    if (ids && *count == 0) {
        free(ids);
        ids = tg_tokenize(tokenizer, "\n", 1, count);
        if (ids && *count == 0) tg_raise(TG_ERROR_ARGUMENT, "it has no tokens");
        if (ids && *count == 1 && first >= 0) *ids = first;
    }
    tg_scope_pass_in(scope, "--prompt");
    return ids;
}

typedef struct {
    tg_model *model;
    int32_t *prompt;
    size_t prompt_count;
    tg_sampling sampling;
} request;

static void generate(const request *wanted, writer *self) {
    self->printer = tg_token_printer_new(self->tokenizer, wanted->prompt, wanted->prompt_count, self->out);
    if (self->printer) tg_generate(wanted->model, wanted->prompt, wanted->prompt_count, &wanted->sampling, write_token,
                self);
    tg_token_printer_close(self->printer);
}

static void print_json(const request *wanted, writer *self) {
    char *text = NULL;
    size_t size = 0;
    self->out = open_memstream(&text, &size);
    if (self->out) generate(wanted, self);
    json_t *prompt = json_array();
    for (size_t i = 0; i < wanted->prompt_count; i++)
        json_array_append_new(prompt, json_integer(wanted->prompt[i]));
    if (self->out) fclose(self->out);
    json_t *result = json_pack("{so sO ss%}", "prompt_tokens", prompt, "tokens", self->tokens,
                               "text", text, size);
    if (!result) tg_raise(TG_ERROR_MEMORY, "no memory for the generated text");
    if (tg_error() == TG_OK && json_dumpf(result, stdout, 0) == 0) putchar('\n');
    json_decref(result);
    free(text);
}

static void print_text(const request *wanted, writer *self, const char *prompt) {
    fputs(prompt, stdout);
    fflush(stdout);
    self->out = stdout;
    generate(wanted, self);
    putchar('\n');
}

/* The prompt has one plan, and all later tokens share another. */
static bool needs_more_tokens(void *count, int32_t token) {
    (void)token;
    return ++*(int *)count < 3;
}

static void rehearse_generation(const void *context, tg_model *model) {
    const request *wanted = context;
    tg_sampling endless = wanted->sampling;
    endless.stops_at_end = false;
    tg_generate(model, wanted->prompt, wanted->prompt_count, &endless, needs_more_tokens,
                &(int){0});
}

static void read_weights_if_job_fits(tg_training *training, const request *wanted) {
    if (tg_check_use_of_model(training, rehearse_generation, wanted) != TG_OK ||
        tg_training_read_weights(training) != TG_OK)
        return;
    const tg_opened_model *model = &training->model;
    if (!model->has_saved_weights || model->step > 0 || model->passed_over)
        tg_describe_weights(training->options.model, model);
}

static void continue_prompt(const tg_arguments *arguments, tg_training *training) {
    tg_model *model = training->model.handle;
    writer self = {.tokenizer = tg_model_tokenizer(model), .model = model};
    if (!self.tokenizer) return;
    const char *prompt = arguments->prompt ? arguments->prompt : "";
    request wanted = {.model = model, .sampling = arguments->sampling};
    wanted.prompt =
        read_prompt(prompt, self.tokenizer, tg_model_start_token(model), &wanted.prompt_count);
    wanted.sampling.seed = (uint64_t)arguments->options.seed;
    if (tg_error() == TG_OK)
        tg_complete_sampling(model, wanted.prompt, wanted.prompt_count, &wanted.sampling);
    if (tg_error() == TG_OK) read_weights_if_job_fits(training, &wanted);
    self.tokens = json_array();
    if (tg_error() == TG_OK && arguments->json)
        print_json(&wanted, &self);
    else if (tg_error() == TG_OK)
        print_text(&wanted, &self, prompt);
    json_decref(self.tokens);
    free(wanted.prompt);
}

void tg_command_generate(const tg_arguments *arguments) {
    tg_training training;
    if (tg_training_open_for_generation(&arguments->options, &training) == TG_OK) {
        if (arguments->sampling.temperature == 0 && arguments->sampling.top_k > 0)
            fputs("warning: --top-k has no effect at --temperature 0\n", stderr);
        continue_prompt(arguments, &training);
    }
    tg_training_free(&training);
}
