/* What each format of records gives to records.c. */
#ifndef TG_IO_RECORDS_READER_H
#define TG_IO_RECORDS_READER_H

#include "io/records/records.h"

/* A format's own state starts with this. `next` is not called again once it has returned false. */
struct tg_record_reader {
    bool (*next)(tg_record_reader *reader, tg_stored_record *record);
    double (*progress)(const tg_record_reader *reader);
    void (*close)(tg_record_reader *reader);
    bool has_ended;
};

tg_record_reader *tg_open_json_records(const char *path);
tg_record_reader *tg_open_parquet_records(const char *path);

#endif
