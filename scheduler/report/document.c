#include "scheduler/report/document.h"

#include "scheduler/trace/setup.h"

#include <errno.h>
#include <stdlib.h>

const char *const tg_time_keys[] = {[TG_TIME_BUSY] = "busy_ms",
                                    [TG_TIME_NO_READY_TASK] = "no_ready_task_ms",
                                    [TG_TIME_DATA] = "waiting_for_data_ms",
                                    [TG_TIME_SUBMISSION] = "waiting_for_submission_ms",
                                    [TG_TIME_OVERHEAD] = "runtime_overhead_ms"};
const char *const tg_time_names[] = {[TG_TIME_BUSY] = "busy",
                                     [TG_TIME_NO_READY_TASK] = "no ready task",
                                     [TG_TIME_DATA] = "waiting for data",
                                     [TG_TIME_SUBMISSION] = "waiting for submission",
                                     [TG_TIME_OVERHEAD] = "runtime overhead"};

json_t *tg_add_list(json_t *object, const char *key) {
    json_object_set_new(object, key, json_array());
    return json_object_get(object, key);
}

void tg_add_to(json_t *object, const char *key, double amount) {
    json_object_set_new(object, key, json_real(tg_number_at(object, key) + amount));
}

typedef struct {
    double size;
    size_t place;
    json_t *item;
} sortable;

static int largest_first(const void *a, const void *b) {
    const sortable *first = a;
    const sortable *second = b;
    if (first->size != second->size) return first->size > second->size ? -1 : 1;
    return first->place < second->place ? -1 : 1;
}

void tg_sort_by(json_t *list, const char *key) {
    size_t count = json_array_size(list);
    sortable *items = calloc(count + 1, sizeof *items);
    if (!items) {
        tg_raise_out_of_memory();
        return;
    }
    for (size_t i = 0; i < count; i++) {
        json_t *item = json_incref(json_array_get(list, i));
        items[i] = (sortable){fabs(tg_number_at(item, key)), i, item};
    }
    qsort(items, count, sizeof *items, largest_first);
    for (size_t i = 0; i < count; i++) json_array_set_new(list, i, items[i].item);
    free(items);
}

json_t *tg_json_of_bytes(const char *text) {
    tg_text_buffer quoted = {0};
    tg_put_string(&quoted, "", text);
    json_t *string =
        quoted.failed ? NULL : json_loadb(quoted.bytes, quoted.length, JSON_DECODE_ANY, NULL);
    if (!string) tg_raise_out_of_memory();
    free(quoted.bytes);
    return string;
}

void tg_add_setup(json_t *report) {
    tg_text_buffer text = {0};
    tg_put_setup(&text, "");
    json_t *setup = text.failed ? NULL : json_loadb(text.bytes, text.length, 0, NULL);
    if (json_object_set_new(report, "setup", setup) != 0) tg_raise_out_of_memory();
    free(text.bytes);
}

json_t *tg_ratio(double dividend, double divisor) {
    return divisor > 0 && isfinite(dividend / divisor) ? json_real(dividend / divisor)
                                                       : json_null();
}

static tg_short_text with_three_digits(double value, const char *unit) {
    tg_short_text words;
    snprintf(words.text, sizeof words.text, "%.*f %s",
             fabs(value) >= 100  ? 0
             : fabs(value) >= 10 ? 1
                                 : 2,
             value, unit);
    return words;
}

tg_short_text tg_format_ms(double milliseconds) {
    if (fabs(milliseconds) < 0.5e-5) return (tg_short_text){"0"};
    if (fabs(milliseconds) < 1) return with_three_digits(milliseconds * 1e3, "us");
    if (fabs(milliseconds) < 1e3) return with_three_digits(milliseconds, "ms");
    return with_three_digits(milliseconds / 1e3, "s");
}

tg_short_text tg_format_bytes(double bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    int unit = 0;
    for (; bytes >= 1024 && unit < 4; unit++) bytes /= 1024;
    tg_short_text words = with_three_digits(bytes, units[unit]);
    if (unit == 0) snprintf(words.text, sizeof words.text, "%.0f B", bytes);
    return words;
}

void tg_print_json(const json_t *value, FILE *out) {
    json_dumpf(value, out, JSON_INDENT(1) | JSON_REAL_PRECISION(12));
    fputc('\n', out);
}

static tg_status raise_write_error(const char *path) {
    return tg_raise(TG_ERROR_IO, "cannot write %s: %s", path, strerror(errno));
}

FILE *tg_open_result(const char *path, tg_output_kind kind) {
    if (tg_check_output(path, kind) != TG_OK) return NULL;
    FILE *file = fopen(path, "we");
    if (!file) raise_write_error(path);
    return file;
}

tg_status tg_close_result(FILE *file, const char *path) {
    bool has_failed = ferror(file);
    return fclose(file) != 0 || has_failed ? raise_write_error(path) : TG_OK;
}
