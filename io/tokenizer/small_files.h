/* The small files that transformers keeps beside a model's weights: the tokenizer's, the chat
 * templates and the generation config. They are read into memory once, so that nothing that happens
 * to their folder afterwards changes a run or what it saves. */
#ifndef TG_IO_TOKENIZER_SMALL_FILES_H
#define TG_IO_TOKENIZER_SMALL_FILES_H

#include <jansson.h>

#include "io/file.h"

typedef struct {
    char *name; /* within the folder */
    tg_bytes content;
} tg_small_file;

/* Zeroed, it is empty. */
typedef struct {
    char *folder; /* for messages; NULL if the files were made here */
    tg_small_file *files;
    size_t count;
} tg_small_files;

/* Reads those of the tokenizer's files and chat templates that the folder has. Free the result
 * after an error too. */
tg_status tg_read_tokenizer_files(tg_small_files *self, const char *folder);

/* Adds one more file, if the folder has it. */
tg_status tg_small_files_read(tg_small_files *self, const char *folder, const char *name);

/* Adds a file with this value, in the place of any that has its name. */
tg_status tg_small_files_put(tg_small_files *self, const char *name, const json_t *value);

/* NULL if there is no such file. */
const tg_bytes *tg_small_files_find(const tg_small_files *self, const char *name);

/* The caller frees the result. NULL if there is no such file, and on an error, which names it.
 * `flags` are Jansson's. */
json_t *tg_small_files_json(const tg_small_files *self, const char *name, size_t flags);

/* How to write each file: tg_file_replace, which all ranks call together, or tg_file_create, which
 * one rank calls alone. */
typedef tg_status (*tg_file_saver)(const char *path, tg_file_writer write, const void *content);
tg_status tg_small_files_save(const tg_small_files *self, const char *folder, tg_file_saver save);

void tg_small_files_free(tg_small_files *self);

#endif
