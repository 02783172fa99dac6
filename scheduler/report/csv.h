/* Writing CSV as RFC 4180 has it, in UTF-8, with a line feed after each row. */
#ifndef TG_SCHEDULER_REPORT_CSV_H
#define TG_SCHEDULER_REPORT_CSV_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

typedef struct {
    FILE *out;
    bool is_within_row;
} tg_csv;

/* Each of these writes the next cell. Text that a spreadsheet would run as a formula gets an
 * apostrophe before it. NULL, and a number that is not finite, leave the cell empty. */
void tg_csv_text(tg_csv *csv, const char *text);
void tg_csv_number(tg_csv *csv, double number);
void tg_csv_integer(tg_csv *csv, int64_t number);

void tg_csv_end_row(tg_csv *csv);

#endif
