/* A *chunk* is what one thread tokenizes at a time: some records, small texts or a piece of a long
 * text. Where chunks end depends only on the files. */
#ifndef TG_TRAIN_DATA_TOKENIZING_CHUNK_H
#define TG_TRAIN_DATA_TOKENIZING_CHUNK_H

#include <tilegrad/tokenizer.h>

#include "io/records/byte_source.h"
#include "io/records/records.h"
#include "train/data/tokenizing/division.h"

/* Zeroed, it is empty. Its owner frees `data`. */
typedef struct {
    void *data;
    size_t size, capacity;
} tg_growing_bytes;

/* Makes room for `more` bytes after `size`, and returns it; NULL on an error. */
void *tg_make_room(tg_growing_bytes *bytes, size_t more);

/* An error, on its way to another thread or rank. */
typedef struct {
    tg_status status;
    char message[1024];
} tg_failure;

/* Ends the scope, and keeps its error if it has one. */
void tg_keep_failure(tg_scope scope, tg_failure *failure);
tg_status tg_raise_failure(const tg_failure *failure);

/* A record, or a piece of a file of text. */
typedef struct {
    size_t file;
    int64_t line;
    size_t offset, size; /* in the chunk's input */
    bool is_first, is_last;

    /* What encoding it has given. */
    size_t tokens, trained, text_size, dropped;
    uint32_t checksum;  /* of an example's stored tokens */
    bool has_end_token; /* which was put there, and is not the text's own */
} tg_chunk_item;

typedef struct {
    size_t part;
    bool ends_part;
    int64_t start; /* how much input the earlier chunks of its file have held */
    tg_chunk_item *items;
    size_t count;
    tg_growing_bytes input, tokens;
    tg_failure failure; /* met after the items */
} tg_chunk;

void tg_chunk_free(tg_chunk *chunk);

/* Begin with the first two fields, and the rest zeroed. */
typedef struct {
    const tg_division *division;
    const tg_tokenizer *tokenizer;

    bool has_begun;
    size_t first_file, file; /* of the part that is being read, and the one that is next or open */
    tg_byte_source *text;
    tg_record_reader *records;
    tg_growing_bytes rest; /* of the text, which was read past the last seam */
    int64_t position;      /* the size of the input that the open file has given */
} tg_chunk_reader;

/* Fills the chunk with what comes next. Parts must be read in their order, though any may be left
 * out. False if the chunk belongs to an earlier stretch of the part's file, and is to be passed
 * over. An error is not raised, but left in the chunk. */
bool tg_read_chunk(tg_chunk_reader *reader, const tg_part *part, tg_chunk *chunk);
void tg_chunk_reader_free(tg_chunk_reader *reader);

#endif
