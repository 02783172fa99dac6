#include "cli/data_log.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "io/support.h"
#include "train/data/corpus.h"

enum { MOST_NAMES_IN_A_LINE = 20 };

static const char *fate_of(const tg_listed_file *file) {
    return file->left_out ? file->left_out : file->read_as;
}

/* Files with the same fate (read as text, left out as hidden, and so on) share one line. */
static void log_alike(const tg_listed_file *first, const tg_listed_file *end) {
    fprintf(stderr, "  %s %s:", first->left_out ? "left out," : "read as", fate_of(first));
    size_t count = 0;
    for (const tg_listed_file *file = first; file < end; file++)
        if (strcmp(fate_of(file), fate_of(first)) == 0 && count++ < MOST_NAMES_IN_A_LINE)
            fprintf(stderr, "%s %s", count > 1 ? "," : "", file->name);
    if (count > MOST_NAMES_IN_A_LINE)
        fprintf(stderr, " and %zu more", count - MOST_NAMES_IN_A_LINE);
    fputc('\n', stderr);
}

static bool is_first_of_its_fate(const tg_listed_file *files, const tg_listed_file *file) {
    while (strcmp(fate_of(files), fate_of(file)) != 0) files++;
    return files == file;
}

static void log_list(const tg_file_list *list) {
    const tg_listed_file *files = list->files;
    for (size_t i = 0; i < list->count; i++)
        if (is_first_of_its_fate(files, &files[i])) log_alike(&files[i], files + list->count);
}

static void log_files_of_source(const tg_dataset *dataset, const tg_source *source) {
    log_list(&source->list);
    const tg_tokenized *made = &source->documents;
    if (made->documents > 1 && !made->examples)
        fprintf(stderr, "  between the %" PRId64 " documents: %s\n", made->documents,
                dataset->end_token >= 0 ? "the end token" : "nothing, since there is no end token");
    if (made->was_cached) fputs("  the tokens were kept in the run's folder\n", stderr);
}

static void log_dropped_bytes(const tg_dataset *dataset) {
    size_t dropped = dataset->tokens.dropped_bytes;
    if (dropped > 0)
        fprintf(stderr, "  dropped %zu byte%s that the tokenizer has no token for\n", dropped,
                dropped == 1 ? "" : "s");
}

void tg_log_data_files(const tg_dataset *dataset) {
    log_list(&dataset->list);
    for (int i = 0; i < dataset->source_count; i++)
        log_files_of_source(dataset, &dataset->sources[i]);
    log_dropped_bytes(dataset);
}

static void describe_stream(const char *role, const tg_dataset *dataset, const tg_source *source) {
    const char *kind = !tg_needs_tokenizing(&source->list)         ? "tokens"
                       : tg_tokenizer_is_bytes(dataset->tokenizer) ? "bytes of text"
                                                                   : "tokens of text";
    const char *first = NULL;
    size_t files = 0;
    for (size_t i = 0; i < source->list.count; i++)
        if (!source->list.files[i].left_out && files++ == 0) first = source->list.files[i].path;
    fprintf(stderr, "%s: %" PRId64 " %s in %s", role, source->token_count, kind,
            first ? first : source->name);
    if (files > 1) fprintf(stderr, " and %zu more", files - 1);
    int64_t all_rows = (source->token_count - 1) / dataset->seq;
    if (source->rows < all_rows)
        fprintf(stderr, ", the %s %" PRId64 " of", source->first_row > 0 ? "last" : "first",
                source->rows);
    fprintf(stderr, "%s %" PRId64 " samples of %" PRId64 "\n",
            source->rows < all_rows ? "" : ", as", all_rows, dataset->seq);
}

static void warn_of_examples(const tg_source *source, int64_t count, const tg_example *first,
                             const char *fate) {
    if (count > 0)
        fprintf(stderr, "  warning: %" PRId64 " example%s %s; the first is %s: line %" PRId64 "\n",
                count, count == 1 ? "" : "s", fate, source->list.files[first->file].path,
                first->line);
}

static void describe_examples(const char *role, const tg_dataset *dataset,
                              const tg_source *source) {
    const tg_token_counts *counts = &source->counts;
    double places = source->rows > 0 ? (double)(source->rows * dataset->seq) : 1;
    fprintf(stderr,
            "%s: %" PRId32 " examples (%s) in %s, with %" PRId64 " tokens of which %" PRId64
            " are trained, packed into %" PRId64 " samples of %" PRId64 " that are %.1f%% full\n",
            role, source->packing.starts[source->rows], tg_record_kind_name(source->documents.kind),
            source->name, counts->tokens, counts->trained, source->rows, dataset->seq,
            100 * (double)counts->tokens / places);
    warn_of_examples(source, source->too_long, source->first_too_long,
                     source->cuts_long ? "cut off at --seq" : "left out as too long for --seq");
    warn_of_examples(source, source->untrained, source->first_untrained,
                     "left out for having no trained token");
}

void tg_describe_data(const char *role, const tg_dataset *dataset) {
    for (int i = 0; i < dataset->source_count; i++) {
        const tg_source *source = &dataset->sources[i];
        (source->documents.examples ? describe_examples : describe_stream)(role, dataset, source);
        log_files_of_source(dataset, source);
    }
    log_dropped_bytes(dataset);
    if (dataset->seq > 0) return;
    tg_dtype dtype = dataset->samples.dtype;
    fprintf(stderr, "%s: %" PRId64 " %ssamples of %s, %s %s%s\n", role, dataset->count,
            dataset->synthetic ? "synthetic " : "", tg_format_shape(dataset->sample).text,
            tg_dtype_name(dtype), dtype == TG_U8 ? "divided by 255" : "used as they are",
            dataset->channels_last ? ", stored channels last" : "");
    log_list(&dataset->list);
}

void tg_describe_mix(const tg_batches *batches, int64_t steps) {
    const tg_mix *mix = batches->mix;
    if (!mix) return;
    double total = 0;
    for (int i = 0; i < mix->count; i++) total += mix->weights[i];
    double samples =
        (double)steps / (double)tg_batches_per_epoch(batches) * (double)batches->dataset->count;
    for (int i = 0; i < mix->count; i++) {
        const tg_source *source = &batches->dataset->sources[i];
        double share = mix->weights[i] / total;
        fprintf(stderr, "mix: %.3g%% of the samples from %s, which makes %.3g passes over it\n",
                100 * share, source->name, share * samples / (double)source->rows);
    }
}

void tg_log_tokenizing(void *context, double share, int64_t tokens) {
    (void)context;
    static double shown_at; /* 0 before a source's first call */
    bool is_terminal = isatty(STDERR_FILENO);
    double now = tg_seconds_now();
    if (shown_at == 0) shown_at = now - (is_terminal ? 0 : 4);
    if (share >= 1) {
        if (is_terminal) fputs("\r\033[K", stderr);
        shown_at = 0;
    } else if (now - shown_at >= (is_terminal ? 0.1 : 5)) {
        fprintf(stderr, "%stokenizing: %.0f%%, %" PRId64 " tokens%s", is_terminal ? "\r" : "",
                100 * share, tokens, is_terminal ? "\033[K" : "\n");
        shown_at = now;
    }
}
