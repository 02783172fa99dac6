/* Arithmetic, comparisons, attributes, items and slices. */
#ifndef TG_IO_JINJA_OPERATORS_H
#define TG_IO_JINJA_OPERATORS_H

#include "io/jinja/value.h"

/* Those that bind equally tightly are neighbours. */
typedef enum {
    TG_JINJA_EQUAL,
    TG_JINJA_UNEQUAL,
    TG_JINJA_LESS,
    TG_JINJA_AT_MOST,
    TG_JINJA_GREATER,
    TG_JINJA_AT_LEAST,
    TG_JINJA_IN,
    TG_JINJA_NOT_IN,
    TG_JINJA_ADD,
    TG_JINJA_SUBTRACT,
    TG_JINJA_JOIN,
    TG_JINJA_MULTIPLY,
    TG_JINJA_DIVIDE,
    TG_JINJA_FLOOR_DIVIDE,
    TG_JINJA_REMAINDER,
    TG_JINJA_POWER,
    TG_JINJA_SIGN /* of the right operand; the left one is 1 or -1 */
} tg_jinja_operator;

extern const char *const tg_jinja_operator_words[];

tg_jinja_value tg_jinja_operate(tg_jinja_run *run, tg_jinja_operator operation, tg_jinja_value left,
                                tg_jinja_value right);

/* owner.name and owner[key]. In Jinja each falls back on the other, and then is undefined. */
tg_jinja_value tg_jinja_attribute(tg_jinja_run *run, tg_jinja_value owner, tg_jinja_value name);
tg_jinja_value tg_jinja_subscript(tg_jinja_run *run, tg_jinja_value owner, tg_jinja_value key);

/* Each bound is an integer or none. */
tg_jinja_value tg_jinja_slice(tg_jinja_run *run, tg_jinja_value owner, tg_jinja_value start,
                              tg_jinja_value stop, tg_jinja_value step);

#endif
