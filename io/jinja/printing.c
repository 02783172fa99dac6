/* One walk over a value writes both Python's repr and JSON, which differ only in their words. */
#include "io/jinja/printing.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "io/jinja/strings.h"

typedef struct {
    tg_jinja_run *run;
    tg_jinja_value text;
    bool is_json, is_ascii, sorts_keys, is_indented;
    tg_jinja_value indent, comma, colon;
    int level;
} printer;

static void put(printer *self, const char *text, tg_jinja_origin origin) {
    tg_jinja_append_text(self->run, &self->text, text, strlen(text), origin);
}

/* The fewest digits that give the number back. Returns the power of ten of the first. */
static int shortest_digits(double magnitude, char digits[18]) {
    char text[40];
    for (int precision = 0; precision < 17; precision++) {
        snprintf(text, sizeof text, "%.*e", precision, magnitude);
        if (strtod(text, NULL) == magnitude) break;
    }
    const char *at = text;
    for (; *at != 'e'; at++)
        if (isdigit((unsigned char)*at)) *digits++ = *at;
    *digits = '\0';
    return (int)strtol(at + 1, NULL, 10);
}

static void print_real(printer *self, tg_jinja_value value) {
    static const char zeros[] = "0000000000000000";
    if (isnan(value.real)) {
        put(self, self->is_json ? "NaN" : "nan", value.origin);
        return;
    }
    if (signbit(value.real)) put(self, "-", value.origin);
    if (isinf(value.real)) {
        put(self, self->is_json ? "Infinity" : "inf", value.origin);
        return;
    }
    tg_jinja_spend(self->run, 200);
    char digits[18], text[64];
    int power = shortest_digits(fabs(value.real), digits), count = (int)strlen(digits);
    if (power < -4 || power >= 16)
        snprintf(text, sizeof text, "%c%s%se%+03d", *digits, count > 1 ? "." : "", digits + 1,
                 power);
    else if (power < 0)
        snprintf(text, sizeof text, "0.%.*s%s", -power - 1, zeros, digits);
    else if (count <= power + 1)
        snprintf(text, sizeof text, "%s%.*s.0", digits, power + 1 - count, zeros);
    else
        snprintf(text, sizeof text, "%.*s.%s", power + 1, digits, digits + power + 1);
    put(self, text, value.origin);
}

static bool is_plain(const printer *self, int32_t character) {
    if (character < 0x7f) return character >= ' ' && character != '\\';
    if (self->is_json) return !self->is_ascii;
    utf8proc_category_t category = utf8proc_category(character);
    return category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS;
}

static void print_escape(printer *self, int32_t character, tg_jinja_origin origin) {
    static const char named[] = "\b\f\n\r\t\\'\"", letters[] = "bfnrt\\'\"";
    const char *name = character > 0 && character < 0x80
                           ? strchr(named + (self->is_json ? 0 : 2), character)
                           : NULL;
    unsigned code = (unsigned)character;
    char text[24];
    tg_jinja_spend(self->run, 4);
    if (name)
        snprintf(text, sizeof text, "\\%c", letters[name - named]);
    else if (code > 0xffff && self->is_json)
        snprintf(text, sizeof text, "\\u%04x\\u%04x", 0xd7c0 + (code >> 10),
                 0xdc00 + (code & 0x3ff));
    else if (code > 0xffff)
        snprintf(text, sizeof text, "\\U%08x", code);
    else
        snprintf(text, sizeof text, code > 0xff || self->is_json ? "\\u%04x" : "\\x%02x", code);
    put(self, text, origin);
}

static void print_string(printer *self, tg_jinja_value string) {
    bool is_double = self->is_json || (memchr(string.text, '\'', string.size) &&
                                       !memchr(string.text, '"', string.size));
    const char *quote = is_double ? "\"" : "'";
    tg_jinja_spend(self->run, string.size / 2);
    put(self, quote, string.origin);
    size_t copied = 0;
    for (size_t at = 0, next; at < string.size; at = next) {
        next = tg_jinja_after(string, at);
        int32_t character = tg_jinja_character(string, at);
        if (character != *quote && is_plain(self, character)) continue;
        tg_jinja_append(self->run, &self->text, tg_jinja_substring(string, copied, at));
        print_escape(self, character, tg_jinja_origin_at(string, at));
        copied = next;
    }
    tg_jinja_append(self->run, &self->text, tg_jinja_substring(string, copied, string.size));
    put(self, quote, string.origin);
}

static void print_value(printer *self, tg_jinja_value value);

static void start_line(printer *self, tg_jinja_origin origin) {
    if (!self->is_indented) return;
    put(self, "\n", origin);
    tg_jinja_spend(self->run, (size_t)self->level);
    for (int i = 0; i < self->level; i++)
        tg_jinja_append_text(self->run, &self->text, self->indent.text, self->indent.size, origin);
}

static void print_pair(printer *self, const tg_jinja_value *pair, tg_jinja_origin origin) {
    bool needs_quotes = self->is_json && pair->type != TG_JINJA_STRING;
    if (needs_quotes && pair->type > TG_JINJA_STRING)
        tg_jinja_reject(self->run, "a key of JSON", *pair);
    if (needs_quotes) put(self, "\"", origin);
    print_value(self, pair[0]);
    if (needs_quotes) put(self, "\"", origin);
    tg_jinja_append_text(self->run, &self->text, self->colon.text, self->colon.size, origin);
    print_value(self, pair[1]);
}

static void print_container(printer *self, tg_jinja_value value) {
    tg_jinja_run *run = self->run;
    bool is_dict = value.type == TG_JINJA_DICT,
         is_tuple = value.type == TG_JINJA_TUPLE && !self->is_json;
    tg_jinja_value sorted = tg_jinja_empty(TG_JINJA_LIST);
    if (is_dict && self->sorts_keys)
        sorted = tg_jinja_sort(run, tg_jinja_pairs(run, value, TG_JINJA_LIST),
                               tg_jinja_iterate(run, value), false);
    put(self, is_dict ? "{" : is_tuple ? "(" : "[", value.origin);
    self->level++;
    for (size_t i = 0; i < value.size; i++) {
        if (i > 0)
            tg_jinja_append_text(run, &self->text, self->comma.text, self->comma.size,
                                 value.origin);
        start_line(self, value.origin);
        if (is_dict)
            print_pair(self, sorted.size > 0 ? sorted.items[i].items : &value.items[2 * i],
                       value.origin);
        else
            print_value(self, value.items[i]);
    }
    self->level--;
    if (value.size > 0) start_line(self, value.origin);
    put(self, is_dict ? "}" : !is_tuple ? "]" : value.size == 1 ? ",)" : ")", value.origin);
}

static void print_value(printer *self, tg_jinja_value value) {
    static const char *const truths[2][2] = {{"False", "True"}, {"false", "true"}};
    char digits[24];
    tg_jinja_descend(self->run);
    switch (value.type) {
    case TG_JINJA_NONE: put(self, self->is_json ? "null" : "None", value.origin); break;
    case TG_JINJA_BOOLEAN: put(self, truths[self->is_json][value.integer], value.origin); break;
    case TG_JINJA_INTEGER:
        tg_jinja_spend(self->run, 4);
        snprintf(digits, sizeof digits, "%" PRId64, value.integer);
        put(self, digits, value.origin);
        break;
    case TG_JINJA_REAL: print_real(self, value); break;
    case TG_JINJA_STRING: print_string(self, value); break;
    case TG_JINJA_LIST:
    case TG_JINJA_TUPLE:
    case TG_JINJA_DICT: print_container(self, value); break;
    default:
        if (self->is_json || value.type != TG_JINJA_UNDEFINED)
            tg_jinja_reject(self->run, self->is_json ? "tojson" : "printing", value);
        put(self, "Undefined", 0);
    }
    tg_jinja_ascend(self->run);
}

static printer new_printer(tg_jinja_run *run) {
    return (printer){.run = run,
                     .text = tg_jinja_string(""),
                     .comma = tg_jinja_string(", "),
                     .colon = tg_jinja_string(": ")};
}

tg_jinja_value tg_jinja_to_string(tg_jinja_run *run, tg_jinja_value value) {
    if (value.type == TG_JINJA_STRING) return value;
    printer self = new_printer(run);
    if (value.type != TG_JINJA_UNDEFINED) print_value(&self, value);
    return self.text;
}

tg_jinja_value tg_jinja_to_json(tg_jinja_run *run, tg_jinja_value value,
                                tg_jinja_json_options options) {
    printer self = new_printer(run);
    self.is_json = true;
    self.is_ascii = tg_jinja_is_true(options.ensure_ascii);
    self.sorts_keys = tg_jinja_is_true(options.sort_keys);
    self.is_indented = tg_jinja_is_given(options.indent);
    self.indent = options.indent;
    if (self.is_indented) self.comma = tg_jinja_string(",");
    if (self.is_indented && options.indent.type != TG_JINJA_STRING) {
        self.indent = tg_jinja_string("");
        for (int64_t i = tg_jinja_need_integer(run, "indent", options.indent); i > 0; i--)
            tg_jinja_append(run, &self.indent, tg_jinja_string(" "));
    }
    if (tg_jinja_is_given(options.separators)) {
        tg_jinja_value pair = tg_jinja_iterate(run, options.separators);
        if (pair.size != 2) tg_jinja_fail(run, "tojson needs two separators");
        self.comma = tg_jinja_need_string(run, "separators", tg_jinja_item(pair, 0));
        self.colon = tg_jinja_need_string(run, "separators", tg_jinja_item(pair, 1));
    }
    print_value(&self, value);
    return self.text;
}
