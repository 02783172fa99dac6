/* Files with the same fate (read as text, left out as hidden, and so on) share one line of the
 * log. */
#include "cli/data_log.h"

#include <string.h>

enum { MOST_NAMES_IN_A_LINE = 20 };

static const char *fate_of(const tg_listed_file *file) {
    return file->left_out ? file->left_out : file->read_as;
}

/* One line for this file and the later ones that have fared alike. */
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

void tg_log_data_files(const tg_dataset *dataset) {
    const tg_listed_file *files = dataset->list.files;
    size_t count = dataset->list.count, documents = 0;
    for (size_t i = 0; i < count; i++) {
        if (is_first_of_its_fate(files, &files[i])) log_alike(&files[i], files + count);
        documents += !files[i].left_out && dataset->tokenizer;
    }
    size_t dropped = dataset->tokens.dropped_bytes;
    if (dropped > 0)
        fprintf(stderr, "  dropped %zu byte%s that the tokenizer has no token for\n", dropped,
                dropped == 1 ? "" : "s");
    if (documents > 1)
        fprintf(stderr, "  between the %zu documents: %s\n", documents,
                dataset->has_end_tokens ? "the end token" : "nothing, since there is no end token");
}
