/* The file that holds the tokens of one part. After the tokens come its examples, if it has any,
 * and then a summary. It has the byte order of the machine, and is read through a mapping. */
#ifndef TG_TRAIN_DATA_TOKENIZING_PART_FILE_H
#define TG_TRAIN_DATA_TOKENIZING_PART_FILE_H

#include "train/data/tokenizing/encoding.h"

typedef struct {
    uint64_t key; /* the cache's, which covers the version of this format */
    int64_t part, tokens, documents;
    int64_t input_start, input_size; /* by which the stretches of a file are seen to fit together */
    int64_t text_size, dropped;      /* of its last file */
    int64_t all_dropped;
    int64_t written_at; /* the file's time of modification, in seconds */
    uint32_t kind, token_size;
    uint32_t has_items, has_end_token; /* the second as in its last item */
    uint32_t checksum, own_checksum;   /* of all before the summary, and of the summary */
} tg_part_summary;

/* Zeroed, it holds no file. */
typedef struct {
    tg_bytes file;
    tg_part_summary summary;
    /* An example's `first` counts from the start of the part, and its `file` among those in use. */
    const tg_example *examples;
} tg_mapped_part;

/* Where the parts of one division are kept. */
typedef struct {
    char *folder; /* NULL for temporary files */
    uint64_t key;
    /* Whether there is too much to read at each start. A part is then trusted while its file has
     * the time at which it was written, and so must reach the disk before it gets its name. */
    bool is_large;
    tg_mapped_part *parts;
} tg_part_store;

/* A file in TMPDIR that has no name any more. NULL on an error. */
FILE *tg_open_temporary_file(void);

/* Closes such a file, and maps what was written to it. */
tg_status tg_map_temporary_file(FILE *stream, tg_bytes *bytes);

/* Begin with the first two fields, and the rest zeroed. */
typedef struct {
    const tg_encoding_rules *rules;
    tg_part_store *store;

    FILE *stream, *examples;
    char *path, *partial_path;
    size_t file; /* that the last item came from */
    tg_part_summary summary;
} tg_part_writer;

/* Takes the chunks in their order, and raises a chunk's failure. A part that ends gets its name in
 * the store's folder; with no folder, it is mapped into the store. */
tg_status tg_write_chunk(tg_part_writer *writer, const tg_chunk *chunk);

/* Removes what there is of an unfinished part. */
void tg_part_writer_free(tg_part_writer *writer);

/* Maps a part from the folder into the store. False, with no error, if its file is missing or does
 * not fit its summary. */
bool tg_map_part(tg_part_store *store, size_t part);
void tg_unmap_part(tg_part_store *store, size_t part);

/* Whether a mapped part still holds what was written. */
bool tg_is_part_sound(const tg_part_store *store, size_t part);

/* The CRC-32 of a mapped range, whose pages are given back as it goes. */
uint32_t tg_checksum_of_mapped(tg_bytes bytes);

#endif
