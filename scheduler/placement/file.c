/* Reads a placement one task at a time, so that an error can name its line. */
#include "scheduler/placement/file.h"

#include <inttypes.h>
#include <math.h>

enum { MOST_TASKS = 8000000 };

/* It lives on the heap, since a longjmp leaves local variables that have changed undefined. */
typedef struct {
    tg_placement_file *file;
    tg_scanner scanner;
    tg_placement placement;
    bool has_format, has_version, has_plan;
    tg_trace trace;
} reader;

static _Noreturn void fail_as_foreign(const reader *self) {
    tg_scan_fail(&self->scanner,
                 "this is neither a placement, which has the format \"" TG_PLACEMENT_FORMAT
                 "\", nor a trace; 'tilegrad plan --save FILE' writes a placement");
}

static const char *text_of_task(reader *self, const json_t *task, const char *key, int64_t line) {
    const json_t *value = json_object_get(task, key);
    if (value && !json_is_string(value))
        tg_scan_fail(&self->scanner, "\"%s\" must be text, in line %" PRId64, key, line);
    return tg_keep_text(self->file, value ? json_string_value(value) : "");
}

/* Whoever adds a key, such as "order", expects it to have an effect. So it is not passed over. */
static void check_keys(const reader *self, json_t *task, int64_t line) {
    const char *key;
    const json_t *value;
    json_object_foreach(task, key, value) {
        if (strcmp(key, "task") != 0 && strcmp(key, "worker") != 0 && strcmp(key, "name") != 0 &&
            strcmp(key, "tile") != 0)
            tg_scan_fail(&self->scanner,
                         "line %" PRId64 " has the key \"%.40s\"; a task has only \"task\", "
                         "\"worker\", \"name\" and \"tile\", and the order is that of the list",
                         line, key);
    }
}

static void read_task(reader *self) {
    tg_scanner *scanner = &self->scanner;
    bool is_list_over = tg_scan_peek(scanner) == ']';
    int64_t line = scanner->line;
    if (is_list_over)
        tg_scan_fail(scanner, "no comma may follow the last task, before line %" PRId64, line);
    json_t *task = tg_scan_value(scanner);
    check_keys(self, task, line);
    const json_t *given = json_object_get(task, "task");
    double number = json_is_number(given) ? json_number_value(given) : -1;
    if (number < 0 || number >= MOST_TASKS || number != floor(number))
        tg_scan_fail(scanner, "line %" PRId64 " needs \"task\", a task's number without quotes",
                     line);
    if (!json_is_string(json_object_get(task, "worker")))
        tg_scan_fail(scanner,
                     "task %.0f, in line %" PRId64 ", needs \"worker\", a name such as \"cpu 0\" "
                     "or \"cuda 1\"",
                     number, line);
    if (self->placement.task_count == MOST_TASKS)
        tg_scan_fail(scanner, "it has more than %d tasks", MOST_TASKS);
    tg_placed_task placed = {.number = (int)number,
                             .name = text_of_task(self, task, "name", line),
                             .tile = text_of_task(self, task, "tile", line),
                             .worker_name = text_of_task(self, task, "worker", line)};
    *TG_APPEND(&self->file->arena, self->placement.tasks, self->placement.task_count) = placed;
}

static void read_tasks(reader *self) {
    tg_scanner *scanner = &self->scanner;
    if (!tg_scan_accept(scanner, '[')) {
        tg_scan_skip_value(scanner);
        return;
    }
    if (tg_scan_accept(scanner, ']')) return;
    do read_task(self);
    while (tg_scan_accept(scanner, ','));
    tg_scan_expect(scanner, ']');
}

static void read_format(reader *self) {
    const char *format = json_string_value(tg_scan_value(&self->scanner));
    if (!format || strcmp(format, TG_PLACEMENT_FORMAT) != 0) fail_as_foreign(self);
    self->has_format = true;
}

static void read_version(reader *self) {
    double version = json_number_value(tg_scan_value(&self->scanner));
    self->has_version = version == TG_PLACEMENT_VERSION;
    if (version > TG_PLACEMENT_VERSION && self->has_format)
        tg_scan_fail(&self->scanner,
                     "the placement has format version %.0f, and this tilegrad reads version %d; "
                     "use a newer one",
                     fmin(version, INT32_MAX), TG_PLACEMENT_VERSION);
}

static void read_plan(reader *self) {
    const char *name = json_string_value(tg_scan_value(&self->scanner));
    self->has_plan = name && tg_parse_plan_name(name, &self->placement.identity);
}

/* Returns false as soon as the file turns out to be a trace. */
static bool read_keys(reader *self) {
    tg_scanner *scanner = &self->scanner;
    tg_scan_expect(scanner, '{');
    if (tg_scan_peek(scanner) == '}') fail_as_foreign(self);
    do {
        const char *key = json_string_value(tg_scan_value(scanner));
        tg_scan_expect(scanner, ':');
        if (!key) fail_as_foreign(self);
        if (strcmp(key, "otherData") == 0 || strcmp(key, "traceEvents") == 0) return false;
        if (strcmp(key, "format") == 0)
            read_format(self);
        else if (strcmp(key, "version") == 0)
            read_version(self);
        else if (strcmp(key, "plan") == 0)
            read_plan(self);
        else if (strcmp(key, "tasks") == 0)
            read_tasks(self);
        else
            tg_scan_skip_value(scanner);
    } while (tg_scan_accept(scanner, ','));
    tg_scan_expect(scanner, '}');
    return true;
}

static void finish_placement(reader *self) {
    tg_scanner *scanner = &self->scanner;
    if (!self->has_format) fail_as_foreign(self);
    if (tg_scan_peek(scanner) >= 0)
        tg_scan_fail(scanner, "something follows the placement, in line %" PRId64, scanner->line);
    if (!self->has_version) tg_scan_fail(scanner, "\"version\" must be %d", TG_PLACEMENT_VERSION);
    if (!self->has_plan)
        tg_scan_fail(scanner, "\"plan\" must be the 16 digits that it was saved with");
    if (self->placement.task_count == 0) tg_scan_fail(scanner, "\"tasks\" must list the tasks");
    self->placement.path = self->file->path;
    *TG_ADD(&self->file->arena, self->file->placements) = self->placement;
}

static tg_status read_either(reader *self, const char *path) {
    jmp_buf on_failure;
    switch (setjmp(on_failure)) {
    case 0: break;
    case TG_ALREADY_RAISED: return tg_latest_error();
    default: return tg_raise_out_of_memory();
    }
    self->file->arena.out_of_memory = self->scanner.on_failure = &on_failure;
    self->scanner.path = self->file->path = tg_keep_text(self->file, path);
    tg_scan_open(&self->scanner);
    if (read_keys(self)) {
        finish_placement(self);
        return TG_OK;
    }
    if (!tg_scan_rewind(&self->scanner))
        tg_scan_fail(&self->scanner, "a trace is read twice here, so give a file, not a pipe");
    tg_read_trace(&self->trace, path, &on_failure);
    tg_add_placements_of_trace(self->file, &self->trace);
    return TG_OK;
}

tg_status tg_read_placement_file(tg_placement_file *file, const char *path) {
    reader *self = calloc(1, sizeof *self);
    if (!self) return tg_raise_out_of_memory();
    self->file = file;
    tg_status status = read_either(self, path);
    tg_scan_close(&self->scanner);
    tg_free_trace(&self->trace);
    free(self);
    return status;
}
