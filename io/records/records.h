/* The records of a data file, one at a time: JSON Lines, one JSON array, or Parquet. A reader only
 * finds where each record ends, so that other threads can parse them. */
#ifndef TG_IO_RECORDS_RECORDS_H
#define TG_IO_RECORDS_RECORDS_H

#include "io/data_format.h"

enum { TG_MAX_RECORD_MIB = 64 };

typedef struct tg_record_reader tg_record_reader;

typedef struct {
    tg_bytes json; /* the text of one value, which is the reader's until its next call */
    int64_t line;  /* on which it starts, or its row in Parquet; from 1 */
} tg_stored_record;

/* `format` is TG_DATA_JSON or TG_DATA_PARQUET. NULL on an error. Errors name the path, and the line
 * where there is one. */
tg_record_reader *tg_open_records(const char *path, tg_data_format format);
void tg_close_records(tg_record_reader *reader);

/* False at the end, and on an error. */
bool tg_next_record(tg_record_reader *reader, tg_stored_record *record);

/* The share of the file that has been read, from 0 to 1. */
double tg_records_progress(const tg_record_reader *reader);

#endif
