/* What Python does with strings, for the lexer, the filters and the methods to share. */
#ifndef TG_IO_JINJA_STRINGS_H
#define TG_IO_JINJA_STRINGS_H

#include "io/jinja/value.h"

typedef enum { TG_JINJA_LEFT = 1, TG_JINJA_RIGHT = 2, TG_JINJA_BOTH_ENDS = 3 } tg_jinja_ends;

typedef enum {
    TG_JINJA_LOWER_CASE,
    TG_JINJA_UPPER_CASE,
    TG_JINJA_CAPITALIZED,
    TG_JINJA_PYTHON_TITLE, /* a word starts after anything but a letter */
    TG_JINJA_JINJA_TITLE   /* a word starts after white space, a hyphen or an opening bracket */
} tg_jinja_case;

/* The character at a byte's offset, and where the next one starts. */
int32_t tg_jinja_character(tg_jinja_value string, size_t at);
size_t tg_jinja_after(tg_jinja_value string, size_t at);

void tg_jinja_append_character(tg_jinja_run *run, tg_jinja_value *string, int32_t character,
                               tg_jinja_origin origin);
tg_jinja_origin tg_jinja_origin_at(tg_jinja_value string, size_t at);
bool tg_jinja_is_space(int32_t character);
size_t tg_jinja_count_characters(tg_jinja_run *run, tg_jinja_value string);

/* The offset of the first `part` from `start` on, or SIZE_MAX. */
size_t tg_jinja_search(tg_jinja_run *run, tg_jinja_value string, size_t start, tg_jinja_value part);

/* Strips white space unless `characters` is given. */
tg_jinja_value tg_jinja_strip(tg_jinja_run *run, tg_jinja_value string, tg_jinja_value characters,
                              tg_jinja_ends ends);
tg_jinja_value tg_jinja_change_case(tg_jinja_run *run, tg_jinja_value string, tg_jinja_case wanted);

/* `count` may be absent. */
tg_jinja_value tg_jinja_replace(tg_jinja_run *run, tg_jinja_value string, tg_jinja_value old,
                                tg_jinja_value replacement, tg_jinja_value count);
tg_jinja_value tg_jinja_split_lines(tg_jinja_run *run, tg_jinja_value string);

/* For HTML, unless it is markup already. */
tg_jinja_value tg_jinja_escape(tg_jinja_run *run, tg_jinja_value string);

#endif
