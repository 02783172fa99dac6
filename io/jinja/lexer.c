/* Cutting a template into text and tags, and a tag into names, literals and operators. */
#include "io/jinja/lexer.h"

#include <stdlib.h>

#include "io/jinja/strings.h"

static const char digits[] = "0123456789";
static const char name_characters[] =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";

static const char *here(const tg_jinja_lexer *self) {
    return self->source.text + self->at;
}

static tg_jinja_value take(tg_jinja_lexer *self, size_t size) {
    tg_jinja_value taken = tg_jinja_substring(self->source, self->at, self->at + size);
    for (size_t i = 0; i < size; i++) self->line += taken.text[i] == '\n';
    self->at += size;
    return taken;
}

static void skip_spaces(tg_jinja_lexer *self) {
    while (tg_jinja_is_space(tg_jinja_character(self->source, self->at)))
        take(self, tg_jinja_after(self->source, self->at) - self->at);
}

static bool is_tag_start(const char *text) {
    return text[0] == '{' && (text[1] == '{' || text[1] == '%' || text[1] == '#');
}

/* A tag that starts with "-" strips all white space before it. A block or a comment strips that of
 * its own line, if the line has nothing else, and it does not start with "+". */
static tg_jinja_value read_text(tg_jinja_lexer *self) {
    const char *start = here(self), *end = start;
    while (*end && !is_tag_start(end)) end++;
    bool starts_line = self->at == 0 || start[-1] == '\n';
    tg_jinja_value text = take(self, (size_t)(end - start));
    if (!*end) return text;
    tg_jinja_value stripped =
        tg_jinja_strip(self->run, text, tg_jinja_empty(TG_JINJA_ABSENT), TG_JINJA_RIGHT);
    if (end[2] == '-') return stripped;
    if (end[2] == '+' || end[1] == '{') return text;
    const char *line_end = memrchr(start + stripped.size, '\n', text.size - stripped.size);
    if (line_end) return tg_jinja_substring(text, 0, (size_t)(line_end + 1 - start));
    return starts_line && stripped.size == 0 ? stripped : text;
}

static bool take_closing(tg_jinja_lexer *self, const char *closing) {
    const char *text = here(self);
    bool is_output = *closing == '}', has_sign = *text == '-' || (*text == '+' && !is_output);
    if (strncmp(text + has_sign, closing, 2) != 0) return false;
    self->token = take(self, 2 + has_sign);
    if (*text == '-') skip_spaces(self);
    if (!has_sign && !is_output && *here(self) == '\n') take(self, 1);
    return true;
}

static void read_outside_tags(tg_jinja_lexer *self) {
    for (;;) {
        self->kind = TG_JINJA_TEXT_TOKEN;
        self->token = read_text(self);
        if (self->token.size > 0) return;
        self->run->line = self->token_line = self->line;
        const char *tag = here(self);
        self->kind = TG_JINJA_SOURCE_END;
        if (!*tag) return;
        self->token = take(self, tag[2] == '-' || tag[2] == '+' ? 3 : 2);
        if (tag[1] != '#') {
            self->kind = tag[1] == '{' ? TG_JINJA_OUTPUT_START : TG_JINJA_BLOCK_START;
            self->closing = tag[1] == '{' ? "}}" : "%}";
            return;
        }
        for (; !take_closing(self, "#}"); take(self, 1))
            if (!*here(self)) tg_jinja_fail(self->run, "a comment is never closed");
    }
}

static int32_t read_code(tg_jinja_lexer *self, int base, size_t least, size_t most) {
    char code[9] = {0};
    size_t size = 0;
    for (; size < most && here(self)[size] &&
           strchr(base == 8 ? "01234567" : "0123456789abcdefABCDEF", here(self)[size]);
         size++)
        code[size] = here(self)[size];
    long character = strtol(code, NULL, base);
    if (size < least || character > 0x10ffff || (character >= 0xd800 && character < 0xe000))
        tg_jinja_fail(self->run, "a string has an escape that is no character");
    take(self, size);
    return (int32_t)character;
}

/* Reads what follows a backslash. Python keeps the backslash of an escape that it does not know. */
static int32_t read_escape(tg_jinja_lexer *self) {
    static const char letters[] = "abfnrtv\\'\"", meanings[] = "\a\b\f\n\r\t\v\\'\"";
    char letter = *here(self);
    if (letter == 'N') tg_jinja_fail(self->run, "the escape \\N is not supported");
    if (letter >= '0' && letter <= '7') return read_code(self, 8, 1, 3);
    size_t width = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
    const char *known = letter ? strchr(letters, letter) : NULL;
    if (!known && width == 0) return '\\';
    take(self, 1);
    return known ? meanings[known - letters] : read_code(self, 16, width, width);
}

static tg_jinja_value read_string(tg_jinja_lexer *self) {
    const char stops[] = {*take(self, 1).text, '\\', '\0'};
    tg_jinja_value string = tg_jinja_string("");
    for (;;) {
        tg_jinja_append(self->run, &string, take(self, strcspn(here(self), stops)));
        if (!*here(self)) tg_jinja_fail(self->run, "a string is never closed");
        if (*take(self, 1).text == *stops) return string;
        if (*here(self) == '\n')
            take(self, 1);
        else
            tg_jinja_append_character(self->run, &string, read_escape(self), 0);
    }
}

static tg_jinja_value read_number(tg_jinja_lexer *self) {
    const char *start = here(self), *end = start + strspn(start, digits);
    bool is_index = start[-1] == '.'; /* as in messages.0.1 */
    if (!is_index && *end == '.' && strspn(end + 1, digits) > 0) end += 1 + strspn(end + 1, digits);
    if (!is_index && (*end == 'e' || *end == 'E')) {
        const char *exponent = end + 1 + (end[1] == '+' || end[1] == '-');
        if (strspn(exponent, digits) > 0) end = exponent + strspn(exponent, digits);
    }
    tg_jinja_value text = take(self, (size_t)(end - start));
    /* Jansson, unlike strtod, does not depend on the locale. */
    json_t *json = json_loadb(text.text, text.size, JSON_DECODE_ANY, NULL);
    if (!json) tg_jinja_fail(self->run, "the number %.*s is not supported", TG_JINJA_QUOTED(text));
    tg_jinja_value number = json_is_real(json) ? tg_jinja_real(json_real_value(json))
                                               : tg_jinja_integer(json_integer_value(json));
    json_decref(json);
    return number;
}

static tg_jinja_value read_operator(tg_jinja_lexer *self) {
    static const char *const pairs[] = {"==", "!=", "<=", ">=", "//", "**"};
    char first = *here(self);
    for (size_t i = 0; i < sizeof pairs / sizeof *pairs; i++)
        if (strncmp(here(self), pairs[i], 2) == 0) return take(self, 2);
    if (!strchr("+-*/%~<>=.,:|()[]{}", first))
        tg_jinja_fail(self->run, "unexpected '%.*s'",
                      (int)(tg_jinja_after(self->source, self->at) - self->at), here(self));
    if (strchr("([{", first)) self->open_brackets++;
    if (strchr(")]}", first) && self->open_brackets > 0) self->open_brackets--;
    return take(self, 1);
}

static void read_within_tag(tg_jinja_lexer *self) {
    char first = *here(self);
    if (!first)
        tg_jinja_fail(self->run, "the template ends where '%s' was expected", self->closing);
    if (self->open_brackets == 0 && take_closing(self, self->closing)) {
        self->kind = TG_JINJA_TAG_END;
        self->closing = NULL;
    } else if (first == '\'' || first == '"' || strchr(digits, first)) {
        self->kind = TG_JINJA_LITERAL_TOKEN;
        self->token = strchr(digits, first) ? read_number(self) : read_string(self);
    } else if (strchr(name_characters, first)) {
        self->kind = TG_JINJA_NAME_TOKEN;
        self->token = take(self, strspn(here(self), name_characters));
    } else {
        self->kind = TG_JINJA_OPERATOR_TOKEN;
        self->token = read_operator(self);
    }
}

void tg_jinja_next_token(tg_jinja_lexer *self) {
    if (self->closing) skip_spaces(self);
    self->run->line = self->token_line = self->line;
    if (self->closing)
        read_within_tag(self);
    else
        read_outside_tags(self);
}

/* Jinja makes every line end a plain one, and drops the last. */
tg_jinja_lexer tg_jinja_start_lexer(tg_jinja_run *run, tg_jinja_value source) {
    if (memchr(source.text, '\0', source.size))
        tg_jinja_fail(run, "the chat template has a zero byte");
    char *copy = tg_jinja_allocate(run, source.size + 1, 1);
    size_t size = 0;
    for (size_t i = 0; i < source.size; i++) {
        if (source.text[i] == '\n' && i > 0 && source.text[i - 1] == '\r') continue;
        copy[size++] = (char)(source.text[i] == '\r' ? '\n' : source.text[i]);
    }
    if (size > 0 && copy[size - 1] == '\n') size--;
    copy[size] = '\0';
    tg_jinja_lexer self = {.run = run, .source = tg_jinja_bytes(copy, size), .line = 1};
    tg_jinja_next_token(&self);
    return self;
}
