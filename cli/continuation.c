#include "cli/continuation.h"

#include <inttypes.h>
#include <stdlib.h>

#include "cli/progress.h"
#include "io/json.h"
#include "io/support.h"
#include "train/rehearsal.h"

enum { USUAL_ANSWER_TOKENS = 1024 };

typedef struct {
    const int32_t *prompt;
    size_t count;
    tg_sampling sampling;
} request;

typedef struct {
    const tg_generation *generation;
    tg_token_printer *to_text, *to_output; /* the second is NULL with --json */
    json_t *tokens;
    bool has_ended;
} writer;

static bool write_token(void *context, int32_t token) {
    writer *self = context;
    json_array_append_new(self->tokens, json_integer(token));
    self->has_ended = token == self->generation->end_of_turn ||
                      tg_model_ends_text(self->generation->training->model.handle, token);
    if (self->has_ended) return false;
    tg_print_token(self->to_text, token);
    tg_print_token(self->to_output, token);
    return fflush(stdout) == 0;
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
    tg_generate(model, wanted->prompt, wanted->count, &endless, needs_more_tokens, &(int){0});
}

static void read_weights_if_job_fits(tg_training *training, const request *wanted) {
    if (tg_check_use_of_model(training, rehearse_generation, wanted) != TG_OK ||
        tg_training_read_weights(training) != TG_OK)
        return;
    const tg_opened_model *model = &training->model;
    if (!model->has_saved_weights || model->step > 0 || model->passed_over)
        tg_describe_weights(training->options.model, model);
}

static void print_json(const request *wanted, json_t *tokens, const char *text, size_t size) {
    json_t *prompt = json_array();
    for (size_t i = 0; i < wanted->count; i++)
        json_array_append_new(prompt, json_integer(wanted->prompt[i]));
    json_t *result =
        json_pack("{so sO ss%}", "prompt_tokens", prompt, "tokens", tokens, "text", text, size);
    if (!result) tg_raise(TG_ERROR_MEMORY, "no memory for the generated text");
    if (tg_error() == TG_OK && json_dumpf(result, stdout, 0) == 0) putchar('\n');
    json_decref(result);
}

static char *generate(const tg_generation *generation, const request *wanted, const char *echo) {
    tg_model *model = generation->training->model.handle;
    const tg_tokenizer *tokenizer = tg_model_tokenizer(model);
    bool streams = !generation->arguments->json;
    char *text = NULL;
    size_t size = 0, before = echo ? wanted->count : 0;
    FILE *stream = open_memstream(&text, &size);
    if (!stream) {
        tg_raise(TG_ERROR_MEMORY, "no memory for the generated text");
        return NULL;
    }
    if (streams && echo && fputs(echo, stdout) >= 0) fflush(stdout);
    writer self = {generation, tg_token_printer_new(tokenizer, wanted->prompt, before, stream),
                   streams ? tg_token_printer_new(tokenizer, wanted->prompt, before, stdout) : NULL,
                   .tokens = json_array()};
    if (tg_error() == TG_OK)
        tg_generate(model, wanted->prompt, wanted->count, &wanted->sampling, write_token, &self);
    tg_token_printer_close(self.to_text);
    tg_token_printer_close(self.to_output);
    fclose(stream);
    if (streams)
        putchar('\n');
    else
        print_json(wanted, self.tokens, text, size);
    if (!echo && !self.has_ended && fflush(stdout) == 0 && tg_error() == TG_OK &&
        tg_this_rank() == 0)
        fprintf(stderr, "the answer was cut off after %" PRId64 " tokens\n",
                wanted->sampling.tokens);
    json_decref(self.tokens);
    if (tg_error() == TG_OK) return text;
    free(text);
    return NULL;
}

/* Each prompt has draws of its own, or a repeated question would get the same answer. */
char *tg_continue_prompt(tg_generation *generation, const int32_t *prompt, size_t count,
                         const char *echo) {
    request wanted = {prompt, count, generation->arguments->sampling};
    wanted.sampling.seed =
        (uint64_t)generation->arguments->options.seed + (uint64_t)generation->prompts;
    if (!echo) wanted.sampling.usual_tokens = USUAL_ANSWER_TOKENS;
    if (tg_complete_sampling(generation->training->model.handle, prompt, count, &wanted.sampling) !=
        TG_OK)
        return NULL;
    if (generation->prompts++ == 0) read_weights_if_job_fits(generation->training, &wanted);
    return tg_error() == TG_OK ? generate(generation, &wanted, echo) : NULL;
}
