/* The generate command: from a prompt to text that appears as it is made. */
#include <stdlib.h>
#include <string.h>

#include "cli/chat.h"
#include "cli/commands.h"
#include "io/support.h"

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

static void continue_text(tg_generation *generation) {
    tg_model *model = generation->training->model.handle;
    const tg_tokenizer *tokenizer = tg_model_tokenizer(model);
    if (!tokenizer) return;
    const char *prompt = generation->arguments->prompt ? generation->arguments->prompt : "";
    size_t count = 0;
    int32_t *ids = read_prompt(prompt, tokenizer, tg_model_start_token(model), &count);
    if (tg_error() == TG_OK) free(tg_continue_prompt(generation, ids, count, prompt));
    free(ids);
}

void tg_command_generate(const tg_arguments *arguments) {
    const tg_sampling *sampling = &arguments->sampling;
    tg_training training;
    tg_generation generation = {arguments, &training, .end_of_turn = -1};
    if (tg_training_open_for_generation(&arguments->options, &training) == TG_OK) {
        if (sampling->temperature == 0 && (sampling->top_k > 0 || sampling->top_p >= 0))
            fprintf(stderr, "warning: --top-%c has no effect at --temperature 0\n",
                    sampling->top_k > 0 ? 'k' : 'p');
        (arguments->chats ? tg_chat : continue_text)(&generation);
    }
    tg_training_free(&training);
}
