/* The table of all flags, and what the other files of this folder share. */
#ifndef TG_CLI_FLAGS_TABLE_H
#define TG_CLI_FLAGS_TABLE_H

#include "cli/flags.h"

/* How a flag's text is parsed, and the type of the field that takes it. A HEADING is no flag, but a
 * title in the help. */
typedef enum {
    HEADING,
    TEXT,
    ANY_TEXT,    /* may be empty */
    SMALL_COUNT, /* int */
    COUNT,       /* int64_t */
    SIZE,        /* int64_t */
    NUMBER,
    FRACTION,
    SHARE,       /* a fraction, or a percentage */
    WARMUP,      /* steps or a share, into tg_training_options */
    PROBABILITY, /* up to 1 */
    WEIGHTS,
    SOURCE, /* one more of a list that ends with NULL */
    CHOICE, /* int or enum */
    DTYPE,
    STEP, /* int64_t: a number, TG_LAST_STEP or TG_BEST_STEP */
    STEP_RANGE,
    DURATION, /* int64_t seconds */
    GPU_IDS,  /* a bit for each */
    CHANGE,   /* one more of a simulation's changes */
    AXIS,     /* one more of a sweep's */
    PATTERN,  /* one more of a list that ends with NULL */
    SWITCH_ON,
    SWITCH_OFF
} tg_value_kind;

typedef struct {
    const char *name, *placeholder;
    unsigned commands;
    tg_value_kind kind;
    size_t offset;
    const char *help;
    int least;
    const char *const *choices;
} tg_flag;

enum { TG_MOST_FLAGS = 256 };
extern const tg_flag tg_flags[];
extern const size_t tg_flag_count;

/* NULL if none of these commands has such a flag. */
const tg_flag *tg_find_flag(unsigned commands, const char *name);

#define OPTION(field) offsetof(tg_arguments, options.field)
#define refuse(...) tg_raise(TG_ERROR_ARGUMENT, __VA_ARGS__)

#endif
