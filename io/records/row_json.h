/* Writing the rows that DuckDB has read as JSON, one at a time. DuckDB's own to_json is an
 * extension that a build may lack, spells out the bytes of each image in a row, and writes NaN,
 * which is not JSON. */
#ifndef TG_IO_RECORDS_ROW_JSON_H
#define TG_IO_RECORDS_ROW_JSON_H

#include "io/records/duckdb.h"

/* The values of a vector and of those nested in it. It lasts no longer than the vector's chunk. */
typedef struct tg_column tg_column;

/* NULL on an error. */
tg_column *tg_describe_column(const tg_duckdb *call, void *vector);
void tg_column_free(tg_column *column);

/* Zeroed, it is empty. Its owner frees `data`. */
typedef struct {
    char *data;
    size_t size, capacity;
    tg_status status;
} tg_row_text;

/* Replaces the text. A row of more than TG_MAX_RECORD_MIB is an error. Values that JSON has no form
 * for, such as times, NaN and bytes that are not text, become null. */
tg_status tg_write_row(const tg_column *column, uint64_t row, tg_row_text *text);

#endif
