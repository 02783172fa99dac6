/* Running the real command, and making small data sets for it. */
#ifndef TG_TESTS_SUPPORT_COMMAND_H
#define TG_TESTS_SUPPORT_COMMAND_H

#include <jansson.h>

#include "tests/support/files.h"

/* The program to run: the build's own, unless a test sets another absolute path. */
extern const char *command_path;

/* What the last command wrote to its standard output and to its standard error. An output that is
 * too long for a buffer is cut short here, and whole in the file "stdout". */
extern buffer command_output, command_errors;

/* The arguments are split as by a shell. */
void expect_success(const char *format, ...) __attribute__((format(printf, 1, 2)));
void expect_status(int expected, const char *arguments);

/* Expects the exit status, no result, and `cause` in the one message. */
void expect_failure(int status, const char *cause, const char *arguments);

/* The lines of a run's metrics.jsonl that have `key`, as a list. */
json_t *read_metrics(const char *run, const char *key);
double number_at(const json_t *lines, size_t index, const char *key);
double last_metric(const char *run, const char *key);

/* A number from the JSON object that the last command printed. */
double printed_number(const char *key);

/* Noisy images with a bright band in the row of their class. */
enum { TOY_COUNT = 50, TOY_HEIGHT = 6, TOY_WIDTH = 8, TOY_CLASSES = 3 };
typedef struct {
    uint8_t pixels[TOY_COUNT][TOY_HEIGHT][TOY_WIDTH];
    uint8_t labels[TOY_COUNT];
} toy_data;
toy_data make_toy_data(void);

/* These make the folder if need be. `order_and_type` is NumPy's, such as "<f4". */
void write_in(const char *folder, const char *name, buffer bytes);
void write_npy(const char *folder, const char *name, const char *order_and_type, const char *shape,
               const void *data, size_t size);
void write_toy_npy(const char *folder, const toy_data *toy);
void write_held_out_toy(const char *folder); /* the same images in the opposite order */
buffer toy_idx_images(const toy_data *toy, int count);
buffer toy_idx_labels(const toy_data *toy, int count);

#endif
