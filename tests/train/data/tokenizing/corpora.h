/* Made-up corpora, and a tokenizer for them. */
#ifndef TG_TESTS_TRAIN_DATA_TOKENIZING_CORPORA_H
#define TG_TESTS_TRAIN_DATA_TOKENIZING_CORPORA_H

#include "tests/support/dice.h"
#include "tests/support/files.h"

/* The tokenizer puts START before a text, reads "<end>" as END, and has no token for "~". */
enum { START = 1, END = 2, WIDE_TOKEN = 70000 };

/* Writes it into a folder. With `is_wide`, "語" is WIDE_TOKEN. */
void write_tokenizer(const char *folder, bool is_wide);

/* About `size` bytes of words, which need no escape in JSON. The caller frees them. */
char *random_words(dice *die, size_t size);

/* Writes records of 1 to 400 bytes, one to a line, until the content has `size` bytes. `format` has
 * one or two %s for words. A name that ends in .gz gives a gzip file. */
void write_records(const char *path, const char *format, size_t size);

/* Writes or replaces a file, in gzip for such a name. */
void write_content(const char *path, const char *content);

#endif
