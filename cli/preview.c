/* The preview command: the first documents of the data, with their trained tokens marked. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/commands.h"
#include "io/support.h"
#include "train/data/corpus.h"
#include "train/data/corpus_files.h"
#include "train/open_data.h"

typedef struct {
    tg_training *training;
    bool is_json;
    int64_t shown, wanted;
    bool has_tokens; /* the source in hand */
} previewer;

/* Where a document is from: a line, a sample of a token file, or with no `unit`, a whole file. */
typedef struct {
    const char *path, *unit;
    int64_t number;
} origin;

static void print_json(const previewer *self, const tg_document *document) {
    printf("%s{\"ids\": [", self->shown > 0 ? ",\n" : "[");
    for (size_t i = 0; i < document->count; i++)
        printf("%s%" PRId32, i ? ", " : "", document->ids[i]);
    fputs("], \"trained\": [", stdout);
    for (size_t i = 0; i < document->count; i++)
        printf("%s%s", i ? ", " : "", document->trained[i] ? "true" : "false");
    fputs("]}", stdout);
}

/* Control characters are spelled out, since a terminal would obey them. */
static void print_visibly(const char *text, size_t size) {
    for (const unsigned char *at = (const unsigned char *)text; size > 0; at++, size--) {
        if (size > 1 && at[0] == 0xc2 && at[1] < 0xa0) {
            printf("\\u%04x", *++at);
            size--;
        } else if ((*at < ' ' && *at != '\n' && *at != '\t') || *at == 0x7f) {
            printf("\\x%02x", *at);
        } else {
            putchar(*at);
        }
    }
}

static void print_tokens(const tg_tokenizer *tokenizer, const int32_t *ids, size_t first,
                         size_t past) {
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    tg_token_printer *printer = out ? tg_token_printer_new(tokenizer, ids, first, out) : NULL;
    for (size_t i = first; i < past; i++) tg_print_token(printer, ids[i]);
    tg_token_printer_close(printer);
    if (out && fclose(out) == 0)
        print_visibly(text, size);
    else
        tg_raise(TG_ERROR_MEMORY, "no memory for a document's text");
    free(text);
}

static size_t count_trained(const tg_document *document) {
    size_t trained = 0;
    for (size_t i = 0; i < document->count; i++) trained += document->trained[i];
    return trained;
}

static void print_marked(const previewer *self, origin from, const tg_document *document) {
    const tg_tokenizer *tokenizer = tg_model_tokenizer(self->training->model.handle);
    if (!tokenizer) return;
    size_t trained = count_trained(document);
    printf("%s--- %s", self->shown > 0 ? "\n" : "", from.path);
    if (from.unit) printf(": %s %" PRId64, from.unit, from.number);
    printf(": %zu tokens, of which the %zu within \u27e6\u27e7 are trained\n", document->count,
           trained);
    bool has_colour = isatty(STDOUT_FILENO) && !getenv("NO_COLOR");
    for (size_t first = 0, past = 0; first < document->count; first = past) {
        bool is_trained = document->trained[first];
        while (past < document->count && document->trained[past] == is_trained) past++;
        if (is_trained) printf("%s\u27e6", has_colour ? "\033[32m" : "");
        print_tokens(tokenizer, document->ids, first, past);
        if (is_trained) printf("\u27e7%s", has_colour ? "\033[0m" : "");
    }
    putchar('\n');
}

static bool show(previewer *self, origin from, const tg_document *document) {
    if (self->is_json)
        print_json(self, document);
    else
        print_marked(self, from, document);
    return ++self->shown < self->wanted && tg_error() == TG_OK;
}

static bool show_document(void *context, const tg_listed_file *file, int64_t line,
                          const tg_document *document) {
    static const char *const fates[] = {[TG_LONG_REFUSED] = "train will refuse it",
                                        [TG_LONG_SKIPPED] = "it is left out",
                                        [TG_LONG_CUT] = "it is cut off"};
    previewer *self = context;
    self->has_tokens |= document->count > 0 || document->kind != TG_RECORD_TEXT;
    if (!self->has_tokens) return true;
    tg_document seen = *document;
    tg_long_example_rule rule = self->training->options.data.too_long;
    int64_t seq = tg_seq_for_examples(self->training, (int64_t)seen.count);
    if (seen.kind != TG_RECORD_TEXT && (int64_t)seen.count - 1 > seq) {
        fprintf(stderr,
                "warning: %s: line %" PRId64
                ": the example has %zu tokens, too many for --seq %" PRId64 ", so %s\n",
                file->path, line, seen.count, seq, fates[rule]);
        if (rule == TG_LONG_SKIPPED) return true;
        if (rule == TG_LONG_CUT) seen.count = (size_t)seq + 1;
    }
    if (seen.kind != TG_RECORD_TEXT && count_trained(&seen) == 0)
        fprintf(stderr,
                "warning: %s: line %" PRId64
                ": the example has no trained token, so it is left out\n",
                file->path, line);
    return show(self, (origin){file->path, line > 0 ? "line" : NULL, line}, &seen);
}

/* Token files do not say where their documents end, so their first samples are shown. */
static void show_samples(previewer *self, const char *name) {
    const tg_training *training = self->training;
    tg_data_options options = {.sources = {name}};
    tg_corpus_request request = {&options, &training->model, TG_PART_TRAINING,
                                 training->options.validation,
                                 .seed = (uint64_t)training->options.seed};
    tg_dataset data;
    int64_t seq = tg_seq_for_examples(training, 0);
    int32_t *ids = tg_zeroed((size_t)seq + 1, sizeof *ids);
    bool *trained = tg_zeroed((size_t)seq + 1, sizeof *trained);
    bool goes_on = tg_corpus_open(&request, &data) == TG_OK && ids && trained &&
                   tg_corpus_cut(&data, &options, seq, false) == TG_OK;
    for (int64_t i = 1; goes_on && i <= seq; i++) trained[i] = true;
    tg_document sample = {.ids = ids, .trained = trained, .count = (size_t)seq + 1};
    for (int64_t row = 0; goes_on && row < data.count; row++)
        goes_on = tg_tokens_read(&data.tokens, row * seq, seq + 1, data.vocabulary, ids) == TG_OK &&
                  show(self, (origin){name, "sample", row + 1}, &sample);
    tg_dataset_free(&data);
    free(ids);
    free(trained);
}

static void show_source(previewer *self, const char *name) {
    const tg_training_options *options = &self->training->options;
    tg_file_list list = {0};
    if (strcmp(name, "synthetic") != 0)
        tg_choose_corpus_files(name, TG_PART_TRAINING, options->validation, &list);
    if (tg_error() == TG_OK && !tg_needs_tokenizing(&list)) {
        show_samples(self, name);
    } else if (tg_error() == TG_OK) {
        tg_tokenizing how = tg_tokenizing_of(&self->training->model, &options->data);
        self->has_tokens = false;
        if (tg_error() == TG_OK && tg_visit_documents(&how, &list, show_document, self) == TG_OK &&
            !self->has_tokens)
            tg_refuse_empty_source(name);
    }
    tg_file_list_free(&list);
}

/* The sources share the count evenly, and one that is short leaves its rest to the later ones. */
void tg_command_preview(const tg_arguments *arguments) {
    tg_training training;
    previewer self = {&training, .is_json = arguments->json};
    const char *const *names = arguments->options.data.sources;
    int64_t count = 0;
    while (names[count]) count++;
    if (tg_training_open_for_preview(&arguments->options, &training) == TG_OK &&
        tg_check_corpus_flags(&training) == TG_OK && arguments->options.data.held_out > 0)
        fputs("note: --hold-out may take any of these, which only all the data can tell\n", stderr);
    for (int64_t i = 0; i < count && self.shown < arguments->previewed && tg_error() == TG_OK;
         i++) {
        self.wanted = self.shown + (arguments->previewed - self.shown - 1) / (count - i) + 1;
        show_source(&self, names[i]);
    }
    if (self.is_json && tg_error() == TG_OK) puts(self.shown > 0 ? "]" : "[]");
    tg_training_free(&training);
}
