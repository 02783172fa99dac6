/* Telling what a data file is: by its content where that shows, and otherwise by its name. */
#ifndef TG_IO_DATA_FORMAT_H
#define TG_IO_DATA_FORMAT_H

#include "io/file.h"

typedef enum {
    TG_DATA_TEXT, /* also whatever is not recognized, which the reader of text then judges */
    TG_DATA_TOKENS,
    TG_DATA_JSON, /* this and the next hold records */
    TG_DATA_PARQUET,

    /* These are only recognized, so that they are not mistaken for those above. */
    TG_DATA_TABLE,
    TG_DATA_ARROW,
    TG_DATA_HDF5,
    TG_DATA_GZIP,
    TG_DATA_ZSTD,
    TG_DATA_XZ,
    TG_DATA_BZIP2,
    TG_DATA_LZ4,
    TG_DATA_ZIP,
    TG_DATA_TAR,
    TG_DATA_PDF,
    TG_DATA_PICKLE,
    TG_DATA_WEIGHTS,
    TG_DATA_TRACE,
    TG_DATA_MEGATRON_INDEX, /* its .bin file is TG_DATA_TOKENS */
    TG_DATA_MEGATRON_ORDER
} tg_data_format;

typedef struct {
    tg_data_format format;
    int64_t size;
    uint32_t head_checksum; /* tells most files of one size apart without reading them again */
} tg_data_facts;

/* Finds a file's format and size, reading only its start. Text and JSON may be compressed with gzip
 * or zstd; the format is then that of the content, and the size is still the file's. */
tg_status tg_recognize_data(const char *path, tg_data_facts *facts);

static inline bool tg_holds_records(tg_data_format format) {
    return format == TG_DATA_JSON || format == TG_DATA_PARQUET;
}

/* The path without an ending such as .gz or .zst. The caller frees it. */
char *tg_unpacked_name(const char *path);

/* A phrase for messages, which can follow "is" or "read as". */
const char *tg_data_format_name(tg_data_format format);

/* Refuses a format that has no reader, with what to do about it. */
tg_status tg_check_data_format(const char *path, tg_data_format format);

#endif
