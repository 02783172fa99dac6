/* Finding the objects in JSON Lines or in one JSON array. An object ends where its brackets are
 * balanced, and not at the end of a line. So objects may be pretty-printed, and files that lack
 * their last newline may be joined with cat. What is within an object is left to its parser. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "io/records/byte_source.h"
#include "io/records/reader.h"
#include "io/support.h"

enum { READ_SIZE = 1 << 16, MAX_RECORD_SIZE = TG_MAX_RECORD_MIB << 20 };

typedef struct {
    tg_record_reader base;
    char *path;
    tg_byte_source *source;
    /* The text from `start` to `size` is still needed, and `at` is the next byte to look at. A zero
     * byte follows the text, which has no other, and so stops each search. */
    char *text;
    size_t start, at, size, capacity;
    int64_t line;        /* of `at` */
    int64_t record_line; /* of `start`, within a record */
    int64_t array_line;  /* on which the array opens, or 0 if there is none */
    bool has_records, has_failed;
} json_reader;

__attribute__((format(printf, 3, 4))) static bool refuse(json_reader *self, int64_t line,
                                                         const char *format, ...) {
    if (self->has_failed) return false;
    self->has_failed = true;
    if (tg_blame_compression(self->source, line)) return false;
    char cause[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    tg_raise(TG_ERROR_FORMAT, "%s: line %" PRId64 ": %s", self->path, line, cause);
    return false;
}

static bool check_size(json_reader *self) {
    return self->at - self->start <= MAX_RECORD_SIZE ||
           refuse(self, self->record_line, "the record is larger than the limit of %d MiB",
                  TG_MAX_RECORD_MIB);
}

static bool make_room(json_reader *self) {
    if (self->start > 0) memmove(self->text, self->text + self->start, self->size - self->start);
    self->size -= self->start;
    self->at -= self->start;
    self->start = 0;
    self->text[self->size] = '\0';
    if (self->size + READ_SIZE < self->capacity) return true;
    char *text = realloc(self->text, 2 * self->capacity);
    if (!text) {
        self->has_failed = true;
        tg_raise(TG_ERROR_MEMORY, "no memory for a record of %s", self->path);
        return false;
    }
    self->text = text;
    self->capacity *= 2;
    return true;
}

/* False at the end of the file, and on an error. */
static bool read_more(json_reader *self) {
    if (self->has_failed || !check_size(self) || !make_room(self)) return false;
    size_t count = tg_read_source(self->source, self->text + self->size, READ_SIZE);
    self->size += count;
    self->text[self->size] = '\0';
    self->has_failed = tg_source_has_failed(self->source);
    return count > 0 && !self->has_failed;
}

/* Whether `count` bytes from `at` are there, after reading more if need be. */
static bool has_ahead(json_reader *self, size_t count) {
    if (self->size - self->at < count) read_more(self);
    return !self->has_failed && self->size - self->at >= count;
}

/* Goes on to the next of these bytes, and returns it; 0 at the end of the file, and on an error. */
static char seek(json_reader *self, const char *wanted) {
    do self->at += strcspn(self->text + self->at, wanted);
    while (self->at == self->size && read_more(self));
    return (char)(self->has_failed ? '\0' : self->text[self->at]);
}

/* Goes past spaces, and the byte-order marks of files that were joined. Returns as seek does. */
static char skip_spaces(json_reader *self) {
    for (self->start = self->at; has_ahead(self, 1); self->start = self->at) {
        char next = self->text[self->at];
        if (next == '\xef' && has_ahead(self, 3) &&
            !memcmp(self->text + self->at, "\xef\xbb\xbf", 3))
            self->at += 3;
        else if (next == ' ' || next == '\t' || next == '\n')
            self->at++;
        else
            return next;
        self->line += next == '\n';
    }
    return '\0';
}

/* Starts after the opening quote. */
static bool skip_string(json_reader *self) {
    for (char found; (found = seek(self, "\"\\\n")) && found != '\n';) {
        self->at++;
        if (found == '"') return true;
        if (has_ahead(self, 1) && self->text[self->at] != '\n') self->at++;
    }
    return refuse(self, self->line,
                  "a string is not closed on its line, so the record is cut short, or has a quote "
                  "or a line break that is not escaped");
}

/* Whether the brace at `at` starts a line in a place where no value may stand. It is then the start
 * of the next record, and there is no need to read on. */
static bool starts_next_record(const json_reader *self) {
    const char *before = self->text + self->at - 1;
    if (*before != '\n') return false;
    while (*before == ' ' || *before == '\t' || *before == '\n') before--;
    return !strchr("[,:", *before);
}

/* Starts at the opening brace. */
static bool skip_object(json_reader *self) {
    self->at++;
    for (size_t depth = 1; depth > 0;) {
        char found = seek(self, "\"{}[]\n");
        if (!found || (found == '{' && starts_next_record(self)))
            return refuse(self, self->record_line,
                          "the record is not closed, so it is cut short or lacks a bracket");
        self->at++;
        if (found == '"' && !skip_string(self)) return false;
        if (found == '{' || found == '[') depth++;
        if (found == '}' || found == ']') depth--;
        if (found == '\n') self->line++;
    }
    return check_size(self);
}

/* Quotes the start of what stands at `at`, with '?' for each byte that a terminal might act on. */
static bool refuse_next(json_reader *self, const char *expected) {
    char shown[21] = "";
    has_ahead(self, sizeof shown);
    const char *next = self->text + self->at;
    for (size_t i = 0; i + 1 < sizeof shown && next[i] && next[i] != '\n'; i++)
        shown[i] = (char)(next[i] >= ' ' && next[i] <= '~' ? next[i] : '?');
    return refuse(self, self->line, "expected %s, and found '%s'", expected, shown);
}

/* These go on to where the next record must start, and return false if there is none. */

static bool advance_in_array(json_reader *self) {
    char next = skip_spaces(self);
    if (next == ']') {
        self->at++;
        if (skip_spaces(self))
            refuse_next(self, "the end of the file after its array (in JSON Lines, each record is "
                              "an object)");
        return false;
    }
    if (next && self->has_records) {
        if (next != ',') return refuse_next(self, "a comma or ] after a record of the array");
        self->at++;
        next = skip_spaces(self);
    }
    return next ||
           refuse(self, self->line,
                  "the file ends, but the array that opens on line %" PRId64 " is not closed",
                  self->array_line);
}

static bool advance(json_reader *self) {
    if (self->array_line) return advance_in_array(self);
    char next = skip_spaces(self);
    if (next != '[' || self->has_records) return next;
    self->array_line = self->line;
    self->at++;
    return advance_in_array(self);
}

static bool next_record(tg_record_reader *reader, tg_stored_record *record) {
    json_reader *self = (json_reader *)reader;
    if (!advance(self)) return false;
    if (self->text[self->at] != '{') return refuse_next(self, "a record, which starts with {");
    self->record_line = self->line;
    if (!skip_object(self)) return false;
    self->has_records = true;
    tg_bytes json = {(unsigned char *)self->text + self->start, self->at - self->start};
    *record = (tg_stored_record){json, self->record_line};
    return true;
}

static double progress(const tg_record_reader *reader) {
    const tg_byte_source *source = ((const json_reader *)reader)->source;
    int64_t position = tg_source_position(source), size = tg_source_size(source);
    return position < size ? (double)position / (double)size : 1;
}

static void close_reader(tg_record_reader *reader) {
    json_reader *self = (json_reader *)reader;
    tg_close_byte_source(self->source);
    free(self->text);
    free(self->path);
    free(self);
}

tg_record_reader *tg_open_json_records(const char *path) {
    json_reader *self = tg_zeroed(1, sizeof *self);
    if (!self) return NULL;
    *self = (json_reader){.base = {next_record, progress, close_reader, false},
                          .capacity = (size_t)2 * READ_SIZE,
                          .line = 1};
    if ((self->path = tg_text("%s", path)) && (self->text = tg_zeroed(self->capacity, 1)) &&
        (self->source = tg_open_text_source(path)))
        return &self->base;
    close_reader(&self->base);
    return NULL;
}
