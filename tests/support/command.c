#include "tests/support/command.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wordexp.h>

#include "io/file.h"

const char *command_path = COMMAND_PATH;
buffer command_output, command_errors;

static buffer start_of_file(const char *path) {
    buffer bytes = {0};
    FILE *stream = fopen(path, "r");
    assert_non_null(stream);
    bytes.size = fread(bytes.data, 1, sizeof bytes.data - 1, stream);
    fclose(stream);
    return bytes;
}

void expect_status(int expected, const char *arguments) {
    wordexp_t words;
    assert_int_equal(wordexp("tilegrad", &words, WRDE_NOCMD), 0);
    assert_int_equal(wordexp(arguments, &words, WRDE_NOCMD | WRDE_APPEND), 0);
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, 1, "stdout", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    posix_spawn_file_actions_addopen(&files, 2, "stderr", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    pid_t child;
    int status;
    assert_int_equal(posix_spawn(&child, command_path, &files, NULL, words.we_wordv, environ), 0);
    assert_int_equal(waitpid(child, &status, 0), child);
    posix_spawn_file_actions_destroy(&files);
    wordfree(&words);

    command_output = start_of_file("stdout");
    command_errors = read_file("stderr");
    if (!WIFEXITED(status) || WEXITSTATUS(status) != expected)
        fail_msg("tilegrad %s: wait status %#x, not exit %d:\n%s", arguments, (unsigned)status,
                 expected, command_errors.data);
}

void expect_success(const char *format, ...) {
    char *arguments;
    va_list values;
    va_start(values, format);
    int length = vasprintf(&arguments, format, values);
    va_end(values);
    assert_true(length >= 0);
    expect_status(0, arguments);
    free(arguments);
}

void expect_failure(int status, const char *cause, const char *arguments) {
    expect_status(status, arguments);
    assert_int_equal(command_output.size, 0);
    const char *errors = (const char *)command_errors.data;
    const char *message = strstr(errors, "\ntilegrad");
    if (strncmp(errors, "tilegrad", strlen("tilegrad")) == 0) message = errors;
    assert_non_null(message);
    assert_contains(message, cause);
    assert_null(strstr(message + 1, "\ntilegrad"));
}

json_t *read_metrics(const char *run, const char *key) {
    char path[256], line[512];
    snprintf(path, sizeof path, "%s/metrics.jsonl", run);
    FILE *stream = fopen(path, "r");
    assert_non_null(stream);
    json_t *lines = json_array();
    while (fgets(line, sizeof line, stream)) {
        json_t *object = json_loads(line, JSON_REJECT_DUPLICATES, NULL);
        assert_true(json_is_object(object));
        if (json_object_get(object, key)) json_array_append(lines, object);
        json_decref(object);
    }
    fclose(stream);
    return lines;
}

static double number_in(const json_t *object, const char *key) {
    assert_true(json_is_number(json_object_get(object, key)));
    return json_number_value(json_object_get(object, key));
}

double number_at(const json_t *lines, size_t index, const char *key) {
    return number_in(json_array_get(lines, index), key);
}

double last_metric(const char *run, const char *key) {
    json_t *lines = read_metrics(run, key);
    double value = number_at(lines, json_array_size(lines) - 1, key);
    json_decref(lines);
    return value;
}

double printed_number(const char *key) {
    json_t *object = json_loads((const char *)command_output.data, 0, NULL);
    double value = number_in(object, key);
    json_decref(object);
    return value;
}

toy_data make_toy_data(void) {
    toy_data toy;
    unsigned short noise[3] = {1, 2, 3};
    for (int i = 0; i < TOY_COUNT; i++) {
        toy.labels[i] = (uint8_t)(i % TOY_CLASSES);
        for (int y = 0; y < TOY_HEIGHT; y++)
            for (int x = 0; x < TOY_WIDTH; x++)
                toy.pixels[i][y][x] =
                    (uint8_t)(nrand48(noise) % 100 + 150L * (y / 2 == toy.labels[i]));
    }
    return toy;
}

void write_in(const char *folder, const char *name, buffer bytes) {
    char path[256];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    assert_int_equal(tg_make_folders(folder), TG_OK);
    write_file(path, bytes.data, bytes.size);
}

void write_npy(const char *folder, const char *name, const char *order_and_type, const char *shape,
               const void *data, size_t size) {
    char header[128];
    snprintf(header, sizeof header, "{'descr': '%s', 'fortran_order': False, 'shape': %s, }\n",
             order_and_type, shape);
    write_in(folder, name, npy_bytes(1, header, data, size));
}

void write_toy_npy(const char *folder, const toy_data *toy) {
    write_npy(folder, "x.npy", "|u1", "(50, 6, 8)", toy->pixels, sizeof toy->pixels);
    write_npy(folder, "y.npy", "|u1", "(50,)", toy->labels, sizeof toy->labels);
}

void write_held_out_toy(const char *folder) {
    toy_data toy = make_toy_data(), reversed;
    for (int i = 0; i < TOY_COUNT; i++) {
        memcpy(reversed.pixels[i], toy.pixels[TOY_COUNT - 1 - i], sizeof toy.pixels[i]);
        reversed.labels[i] = toy.labels[TOY_COUNT - 1 - i];
    }
    write_toy_npy(folder, &reversed);
}

buffer toy_idx_images(const toy_data *toy, int count) {
    return idx_bytes(0x08, TG_SHAPE(count, TOY_HEIGHT, TOY_WIDTH), toy->pixels,
                     (size_t)count * sizeof toy->pixels[0]);
}

buffer toy_idx_labels(const toy_data *toy, int count) {
    return idx_bytes(0x08, TG_SHAPE(count), toy->labels, (size_t)count);
}
