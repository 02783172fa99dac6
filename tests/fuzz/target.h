/* What the fuzzer and its targets share. A target runs in a scratch folder, and aborts on a finding
 * that the sanitizers would not see. */
#ifndef TG_TESTS_FUZZ_TARGET_H
#define TG_TESTS_FUZZ_TARGET_H

#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <tilegrad/tilegrad.h>

#include "io/file.h"
#include "io/support.h"

typedef struct {
    const char *name;
    /* Is called once, and passes each of the target's seeds to add_seed. */
    void (*start)(void);
    void (*run)(tg_bytes input);
} fuzz_target;

extern const fuzz_target *const fuzz_targets[]; /* ends with NULL */

/* Runs the target in a scope, and returns its error, which must be one that bad input may cause. */
tg_status run_input(const fuzz_target *target, tg_bytes input);

/* Takes an input that the target accepts. Each program defines this: the fuzzer saves the seed in
 * its corpus, and test_seeds.c runs it. */
void add_seed(tg_bytes seed);

void start_one_worker(void);

/* An input may have parts, such as several files, with this between them. */
#define NEXT_PART "\f"

/* Returns the count of parts. The last takes the rest, and any that are absent are empty. */
size_t split_parts(tg_bytes input, tg_bytes *parts, size_t most);

/* Adds a seed of text, in which ` stands for a double quote. */
void add_text_seed(const char *text);
void add_seed_of_parts(const tg_bytes *parts, size_t count);

/* The result is allocated at exactly its size, so that a read past its end is caught. The caller
 * frees the data. */
tg_bytes join_bytes(const tg_bytes *pieces, size_t count);

/* Puts a header's length, in `width` bytes, between `magic` and the header. */
tg_bytes frame_header(tg_bytes magic, size_t width, tg_bytes header, tg_bytes rest);

#define LITERAL(text) ((tg_bytes){(const unsigned char *)(text), sizeof(text) - 1})

/* An empty content leaves no file. */
void put_file(const char *path, tg_bytes content);

/* A stream that keeps nothing. */
FILE *nowhere(void);

void require_that(bool holds, const char *claim, const char *file, int line);
#define REQUIRE(claim) require_that(claim, #claim, __FILE__, __LINE__)

#endif
