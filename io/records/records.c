/* Passes each call to the reader of the file's format. */
#include "io/records/reader.h"

tg_record_reader *tg_open_records(const char *path, tg_data_format format) {
    if (format == TG_DATA_JSON) return tg_open_json_records(path);
    if (format == TG_DATA_PARQUET) return tg_open_parquet_records(path);
    tg_raise(TG_ERROR_ARGUMENT, "%s is %s, which holds no records", path,
             tg_data_format_name(format));
    return NULL;
}

void tg_close_records(tg_record_reader *reader) {
    if (reader) reader->close(reader);
}

bool tg_next_record(tg_record_reader *reader, tg_stored_record *record) {
    reader->has_ended = reader->has_ended || !reader->next(reader, record);
    return !reader->has_ended;
}

double tg_records_progress(const tg_record_reader *reader) {
    return reader->progress(reader);
}
