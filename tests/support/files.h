/* For tests that read and write files: a scratch folder, makers of small files, and assertions. A
 * program uses either this or suite.h, which runs its tests under several configurations. */
#ifndef TG_TESTS_SUPPORT_FILES_H
#define TG_TESTS_SUPPORT_FILES_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <tilegrad/tilegrad.h>

#include "io/support.h"
#include "io/tokenizer/tokenizer.h"

/* A group's fixtures. The tests run in a new folder, which is removed afterwards. */
int enter_scratch_folder(void **state);
int leave_scratch_folder(void **state);
int start_in_scratch_folder(void **state); /* with tg_init */
int stop_in_scratch_folder(void **state);

/* A test in a scope of its own, which must end with no error. */
int open_scope(void **state);
int close_scope(void **state);
#define SCOPED_TEST(function) cmocka_unit_test_setup_teardown(function, open_scope, close_scope)

typedef struct {
    unsigned char data[1 << 16];
    size_t size;
} buffer;

void append(buffer *bytes, const void *data, size_t size);
buffer npy_bytes(int version, const char *header, const void *data, size_t size);
buffer idx_bytes(int type, tg_shape shape, const void *data, size_t size);
buffer gzip_bytes(const void *data, size_t size);

void write_file(const char *path, const void *data, size_t size);
void write_text(const char *path, const char *text);
buffer read_file(const char *path); /* followed by a zero byte */

void assert_contains(const char *text, const char *part);
void assert_close(double actual, double expected, double tolerance);

/* `expected` lists the ids with a space between them, as in "5 12 7". */
void assert_token_ids(const tg_tokenizer *tokenizer, const char *text, const char *expected);

/* Expects this error in the scope, with `cause` in its message, and clears it. */
void assert_raised(tg_status status, const char *cause);

void assert_values(tg_tensor *tensor, const double *expected, size_t count, double tolerance);
#define ASSERT_VALUES(tensor, tolerance, ...)                                                      \
    assert_values(tensor, (double[]){__VA_ARGS__}, TG_LENGTH(((double[]){__VA_ARGS__})), tolerance)

#define FLOATS(shape, ...)                                                                         \
    tg_from_array((float[]){__VA_ARGS__}, TG_LENGTH(((float[]){__VA_ARGS__})), shape, TG_F32)

#endif
