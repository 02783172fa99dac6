/* Printing what a model adds to a prompt's tokens, as it is made or as JSON. */
#ifndef TG_CLI_CONTINUATION_H
#define TG_CLI_CONTINUATION_H

#include "cli/flags.h"

typedef struct {
    const tg_arguments *arguments;
    tg_training *training;
    int32_t end_of_turn; /* ends the text as the model's own end tokens do; negative for none */
    int64_t prompts;     /* how many it has continued; the first reads the weights */
} tg_generation;

/* `echo` is printed before the new text. With NULL the new text is an answer, which stands by
 * itself. Returns the new text, which the caller frees; NULL on an error. */
char *tg_continue_prompt(tg_generation *generation, const int32_t *prompt, size_t count,
                         const char *echo);

#endif
