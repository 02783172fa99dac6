/* Turning files of text or records into tokens on the disk, on all cores and ranks, in memory that
 * does not grow with the files.
 *
 * Text, whether it is a file's or a record's, becomes one stream with an end token between its
 * documents. Any other record is an *example*, which is trained on whole and by itself. */
#ifndef TG_TRAIN_DATA_TOKENIZING_TOKENIZE_H
#define TG_TRAIN_DATA_TOKENIZING_TOKENIZE_H

#include <tilegrad/documents.h>

#include "io/tokens.h"
#include "train/data/file_list.h"

/* An example's tokens are stored with this bit set on those that are not trained. An example's
 * first token also has the second bit, so a checksum of the tokens covers the boundaries. */
enum { TG_UNTRAINED_BIT = 1 << 30, TG_FIRST_TOKEN_BIT = 1 << 29 };

typedef struct {
    int64_t first; /* among the tokens of these files */
    int64_t line;
    int32_t length, trained; /* counts of tokens */
    uint32_t file;           /* its index in the list */
    uint32_t checksum;       /* of its stored tokens */
} tg_example;

typedef struct {
    tg_model *model;
    tg_renderer_options rendering;
    int32_t end_token; /* to put between texts; negative for none */
    /* A folder that all ranks share, which is made if need be, and keeps the tokens for the next
     * job. With NULL they go to temporary files, and each rank makes its own. */
    const char *cache;
    /* NULL, or what rank 0 calls every so often, with the share of the work that is done. */
    void (*progressed)(void *context, double share, int64_t tokens);
    void *context;
} tg_tokenizing;

typedef struct {
    tg_record_kind kind; /* TG_RECORD_TEXT for files of text too */
    int64_t documents;
    bool was_cached;
    const tg_example *examples; /* `documents` of them in their order, or NULL for text */
    tg_bytes index;             /* the mapped file that holds those; the caller unmaps it */
} tg_tokenized;

/* Appends to `tokens` those of the files that the list uses, which are all text or all records.
 * Each shard has the path of a file that it came from. Records of different kinds are an error, and
 * any error in a record names its file and line. All ranks call this together. */
tg_status tg_tokenize_files(const tg_tokenizing *how, const tg_file_list *list, tg_tokens *tokens,
                            tg_tokenized *result);

/* Returns whether to go on. `line` is 0 for a file of text, of which only the start is given if it
 * is long. */
typedef bool (*tg_document_visitor)(void *context, const tg_listed_file *file, int64_t line,
                                    const tg_document *document);

/* Gives the documents in their order, with the tokens that tg_tokenize_files would store. It reads
 * no more than it needs, and writes nothing. */
tg_status tg_visit_documents(const tg_tokenizing *how, const tg_file_list *list,
                             tg_document_visitor visit, void *context);

#endif
