#include "scheduler/report/reader/scanner.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>

enum { END = -1, MOST_VALUE_BYTES = 16 << 20 };

void tg_scan_fail(const tg_scanner *scanner, const char *format, ...) {
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    tg_raise(TG_ERROR_FORMAT, "%s: %s", scanner->path, message);
    longjmp(*scanner->on_failure, TG_ALREADY_RAISED);
}

static _Noreturn void fail_to_read(const tg_scanner *scanner) {
    tg_raise(TG_ERROR_IO, "cannot read %s: %s", scanner->path, strerror(errno));
    longjmp(*scanner->on_failure, TG_ALREADY_RAISED);
}

static _Noreturn void fail_as_truncated(const tg_scanner *scanner) {
    tg_scan_fail(scanner, "the file is truncated: its JSON breaks off in line %" PRId64,
                 scanner->line);
}

static bool refill(tg_scanner *scanner) {
    scanner->at = 0;
    scanner->length = gzread(scanner->file, scanner->chunk, sizeof scanner->chunk);
    if (scanner->length >= 0) return scanner->length > 0;
    int cause;
    gzerror(scanner->file, &cause);
    if (cause == Z_ERRNO) fail_to_read(scanner);
    tg_scan_fail(scanner, "its gzip data is damaged");
}

static bool starts_with(const tg_scanner *scanner, const char *mark) {
    return (size_t)scanner->length >= strlen(mark) &&
           memcmp(scanner->chunk, mark, strlen(mark)) == 0;
}

static void begin(tg_scanner *scanner) {
    scanner->line = 1;
    if (!refill(scanner)) tg_scan_fail(scanner, "the file is empty");
    if (starts_with(scanner, "\xEF\xBB\xBF")) scanner->at = 3;
    if (starts_with(scanner, "\xFF\xFE") || starts_with(scanner, "\xFE\xFF"))
        tg_scan_fail(scanner, "the file is UTF-16 or UTF-32; save it as UTF-8");
}

void tg_scan_open(tg_scanner *scanner) {
    scanner->file = gzopen(scanner->path, "rbe");
    if (!scanner->file) fail_to_read(scanner);
    begin(scanner);
}

bool tg_scan_rewind(tg_scanner *scanner) {
    if (gzrewind(scanner->file) != 0) return false;
    begin(scanner);
    return true;
}

void tg_scan_close(tg_scanner *scanner) {
    if (scanner->file) gzclose(scanner->file);
    json_decref(scanner->value);
    free(scanner->text.bytes);
    scanner->file = NULL;
    scanner->value = NULL;
    scanner->text = (tg_text_buffer){0};
}

static bool is_space(int c) {
    return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

int tg_scan_peek(tg_scanner *scanner) {
    for (; scanner->at < scanner->length || refill(scanner); scanner->at++) {
        int c = scanner->chunk[scanner->at];
        if (!is_space(c)) return c;
        scanner->line += c == '\n';
    }
    return END;
}

bool tg_scan_accept(tg_scanner *scanner, char wanted) {
    bool is_there = tg_scan_peek(scanner) == wanted;
    scanner->at += is_there;
    return is_there;
}

void tg_scan_expect(tg_scanner *scanner, char wanted) {
    if (tg_scan_accept(scanner, wanted)) return;
    if (tg_scan_peek(scanner) == END) fail_as_truncated(scanner);
    tg_scan_fail(scanner, "line %" PRId64 " is not JSON: '%c' was expected", scanner->line, wanted);
}

typedef struct {
    int64_t depth;
    bool is_in_string;
    bool is_escaped;
} nesting;

/* Moves to the comma, colon or bracket that follows the value. False if the chunk ends first. */
static bool advance(tg_scanner *scanner, nesting *state) {
    for (; scanner->at < scanner->length; scanner->at++) {
        int c = scanner->chunk[scanner->at];
        if (state->is_in_string) {
            state->is_in_string = state->is_escaped || c != '"';
            state->is_escaped = !state->is_escaped && c == '\\';
        } else if (state->depth == 0 && (c == ',' || c == ':' || c == '}' || c == ']')) {
            return true;
        } else {
            state->is_in_string = c == '"';
            state->depth += (c == '{' || c == '[') - (c == '}' || c == ']');
            scanner->line += c == '\n';
        }
    }
    return false;
}

static void pass_value(tg_scanner *scanner, bool keeps_text) {
    nesting state = {0};
    scanner->text.length = 0;
    for (bool is_over = false; !is_over;) {
        if (scanner->at == scanner->length && !refill(scanner)) fail_as_truncated(scanner);
        int first = scanner->at;
        is_over = advance(scanner, &state);
        if (!keeps_text) continue;
        tg_put_bytes(&scanner->text, (const char *)scanner->chunk + first,
                     (size_t)(scanner->at - first));
        if (scanner->text.failed) longjmp(*scanner->on_failure, 1);
        if (scanner->text.length > MOST_VALUE_BYTES)
            tg_scan_fail(scanner, "a value before line %" PRId64 " is longer than %d MiB",
                         scanner->line, MOST_VALUE_BYTES >> 20);
    }
}

void tg_scan_skip_value(tg_scanner *scanner) {
    pass_value(scanner, false);
}

json_t *tg_scan_value(tg_scanner *scanner) {
    int64_t first_line = scanner->line;
    pass_value(scanner, true);
    json_decref(scanner->value);
    json_error_t error;
    errno = 0;
    scanner->value = json_loadb(scanner->text.bytes ? scanner->text.bytes : "",
                                scanner->text.length, JSON_DECODE_ANY, &error);
    if (scanner->value) return scanner->value;
    /* Jansson has no code for most failed allocations. */
    if (errno == ENOMEM || !*error.text) longjmp(*scanner->on_failure, 1);
    tg_scan_fail(scanner, "line %" PRId64 " is not JSON: %s", first_line + error.line - 1,
                 error.text);
}
