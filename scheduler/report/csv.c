#include "scheduler/report/csv.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static void begin_cell(tg_csv *csv) {
    if (csv->is_within_row) fputc(',', csv->out);
    csv->is_within_row = true;
}

void tg_csv_text(tg_csv *csv, const char *text) {
    begin_cell(csv);
    if (!text || !*text) return;
    /* Where commas mark decimals, a spreadsheet cuts cells at semicolons or tabs. */
    bool is_quoted = strpbrk(text, ",;\t\"\r\n");
    if (is_quoted) fputc('"', csv->out);
    if (strchr("=+-@\t\r", *text)) fputc('\'', csv->out);
    for (; *text; text++) {
        if (*text == '"') fputc('"', csv->out);
        fputc(*text, csv->out);
    }
    if (is_quoted) fputc('"', csv->out);
}

void tg_csv_number(tg_csv *csv, double number) {
    begin_cell(csv);
    if (isfinite(number)) fprintf(csv->out, "%.15g", number);
}

void tg_csv_integer(tg_csv *csv, int64_t number) {
    begin_cell(csv);
    fprintf(csv->out, "%" PRId64, number);
}

void tg_csv_end_row(tg_csv *csv) {
    fputc('\n', csv->out);
    csv->is_within_row = false;
}
