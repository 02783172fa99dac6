/* Printing for a terminal, where no name from a file or a program may act as a control code. */
#ifndef TG_SCHEDULER_REPORT_TABLE_H
#define TG_SCHEDULER_REPORT_TABLE_H

#include <jansson.h>
#include <stdio.h>

typedef enum {
    TG_CELL_TEXT,
    TG_CELL_COUNT,
    TG_CELL_NUMBER,
    TG_CELL_TIME,
    TG_CELL_BYTES,
    TG_CELL_SHARE
} tg_cell_kind;

typedef struct {
    const char *key;
    const char *heading;
    tg_cell_kind kind;
} tg_column;

/* A row for each of the first `most` objects of the list, and nothing at all if it is empty. The
 * columns end with a zeroed one. */
void tg_print_table(FILE *out, const char *title, const tg_column *columns, const json_t *rows,
                    size_t most);

/* Breaks the text into lines, the later ones with `indent` spaces, and ends the last. */
void tg_print_paragraph(FILE *out, int indent, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#endif
