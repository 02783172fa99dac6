/* fine_tune MODEL TEXT ADAPTER trains a LoRA adapter on a text's first rows, saves it for PEFT, and
 * lets the model go on from the text's first tokens. */
#include <stdlib.h>
#include <tilegrad/tilegrad.h>

enum { SEQ = 32, STEPS = 40, PROMPT = 8 };

static bool print(void *printer, int32_t token) {
    tg_print_token(printer, token);
    return true;
}

int main(int argc, char **argv) {
    FILE *file = argc == 4 ? fopen(argv[2], "rb") : NULL;
    if (!file) return fputs("usage: fine_tune MODEL TEXT ADAPTER\n", stderr), 2;
    static char text[1 << 24];
    size_t size = fread(text, 1, sizeof text, file), count = 0;
    fclose(file);

    tg_scope program = tg_scope_begin();
    tg_init(NULL);
    tg_lora_options lora = tg_lora_defaults(16);
    tg_model_options options = tg_model_defaults();
    options.lora = &lora;
    tg_model *model = tg_model_load(argv[1], &options);
    int32_t *ids = tg_tokenize(tg_model_tokenizer(model), text, size, &count);
    if (count <= SEQ) tg_raise(TG_ERROR_DATA, "the text is shorter than one sample");
    tg_optimizer *optimizer = tg_adamw(tg_model_module(model), 2e-3);
    tg_tape *tape = tg_tape_new();
    for (size_t step = 0; count > SEQ && step < STEPS && tg_error() == TG_OK; step++) {
        tg_scope scope = tg_scope_begin();
        const int32_t *row = ids + step % ((count - 1) / SEQ) * SEQ;
        tg_tape_reset(tape);
        tg_tensor *loss = tg_model_loss(model, tg_from_array(row, SEQ, TG_SHAPE(1, SEQ), TG_I32),
                                        tg_from_array(row + 1, SEQ, TG_SHAPE(1, SEQ), TG_I32));
        tg_optimizer_step(optimizer, tg_backward(tape, loss));
        printf("step %zu: loss %.4f\n", step + 1, tg_item(loss));
        tg_scope_pass(scope);
    }
    tg_token_printer *printer = tg_token_printer_new(tg_model_tokenizer(model), NULL, 0, stdout);
    if (tg_error() == TG_OK && tg_model_save_adapter(model, argv[3]) == TG_OK)
        tg_generate(model, ids, PROMPT, NULL, print, printer);

    tg_token_printer_close(printer);
    tg_tape_free(tape);
    tg_optimizer_free(optimizer);
    tg_model_free(model);
    free(ids);
    tg_status status = tg_scope_end(program);
    if (status != TG_OK) fprintf(stderr, "%s\n", tg_error_message());
    tg_shutdown();
    return status != TG_OK;
}
