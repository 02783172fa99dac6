/* The public forms of the detokenizer: tokens to a stream, or to a string. */
#include <stdlib.h>

#include "io/support.h"
#include "io/tokenizer/tokenizer.h"

struct tg_token_printer {
    tg_detokenizer detokenizer;
    FILE *out;
};

tg_token_printer *tg_token_printer_new(const tg_tokenizer *tokenizer, const int32_t *prompt,
                                       size_t count, FILE *out) {
    if (!tokenizer || !out || (count > 0 && !prompt)) {
        tg_raise(TG_ERROR_ARGUMENT, "printing tokens: NULL argument");
        return NULL;
    }
    tg_token_printer *printer = tg_zeroed(1, sizeof *printer);
    if (printer) *printer = (tg_token_printer){tg_detokenizer_after(tokenizer, prompt, count), out};
    return printer;
}

void tg_print_token(tg_token_printer *printer, int32_t id) {
    if (printer) tg_detokenizer_write(&printer->detokenizer, id, printer->out);
}

void tg_token_printer_close(tg_token_printer *printer) {
    if (printer) tg_detokenizer_end(&printer->detokenizer, printer->out);
    free(printer);
}

char *tg_detokenize(const tg_tokenizer *tokenizer, const int32_t *ids, size_t count) {
    if (!tokenizer || (count > 0 && !ids)) {
        tg_raise(TG_ERROR_ARGUMENT, "tg_detokenize: NULL argument");
        return NULL;
    }
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    tg_detokenizer detokenizer = tg_detokenizer_after(tokenizer, NULL, 0);
    for (size_t i = 0; out && i < count; i++) tg_detokenizer_write(&detokenizer, ids[i], out);
    if (out) tg_detokenizer_end(&detokenizer, out);
    if (out && (ferror(out) | fclose(out)) == 0 && text) return text;
    free(text);
    tg_raise(TG_ERROR_MEMORY, "no memory for the text of %zu tokens", count);
    return NULL;
}
