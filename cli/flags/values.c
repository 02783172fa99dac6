/* A parser for each kind of value. After an error, what one returns is of no use. */
#include "cli/flags/values.h"

#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "io/support.h"

static int64_t parse_count(const tg_flag *which, const char *text, int64_t most) {
    char *end;
    errno = 0;
    int64_t value = strtoll(text, &end, 10);
    if (end == text || *end || value < which->least)
        refuse("--%s takes a whole number from %d up, not '%s'", which->name, which->least, text);
    if (errno || value > most) refuse("--%s is at most %" PRId64, which->name, most);
    return value;
}

static double parse_number(const tg_flag *which, const char *text) {
    char *end;
    double value = strtod(text, &end);
    bool is_fraction = which->kind == FRACTION;
    if (end == text || *end || !(value >= 0 && value < (is_fraction ? 1 : FLT_MAX)))
        refuse("--%s takes a number %s, not '%s'", which->name,
               is_fraction ? "from 0 to below 1, such as 0.9" : "from 0 up, such as 0.001 or 1e-3",
               text);
    if (which->kind == PROBABILITY && value > 1) refuse("--%s is at most 1", which->name);
    return value;
}

/* To the digits that run.json keeps, so that a resumed job has exactly the same number. */
static double as_saved(double value) {
    char digits[32];
    snprintf(digits, sizeof digits, "%.15g", value);
    return strtod(digits, NULL);
}

/* Written as 0.05 or 5%. NAN for any other text. */
static double share_in(const char *text) {
    char *end;
    double value = strtod(text, &end);
    bool is_percentage = *end == '%';
    if (end == text || end[is_percentage]) return NAN;
    return as_saved(is_percentage ? value / 100 : value);
}

static double parse_share(const tg_flag *which, const char *text) {
    double share = share_in(text);
    if (!(share >= 0 && share < 1))
        refuse("--%s takes a share below 1, such as 0.05 or 5%%, not '%s'", which->name, text);
    return share;
}

/* 1.0 is refused, since it could mean one step or the whole run. */
static void parse_warmup(const tg_flag *which, const char *text, tg_training_options *options) {
    char *end;
    bool is_steps = strtoll(text, &end, 10) >= 0 && !*end;
    double share = is_steps ? 0 : share_in(text);
    if (!(share >= 0 && (share < 1 || (share == 1 && strchr(text, '%')))))
        refuse("--%s takes a whole number of steps from 0 up, or a share of the run such as 0.05 "
               "or 5%%, not '%s'",
               which->name, text);
    options->schedule.warmup = is_steps ? parse_count(which, text, INT64_MAX) : 0;
    options->warmup_share = share;
}

static tg_mix parse_weights(const tg_flag *which, const char *text) {
    tg_mix mix = {0};
    char *end;
    for (const char *at = text; mix.count < TG_MOST_SOURCES; at = end + 1) {
        double weight = as_saved(strtod(at, &end));
        if (!(weight > 0 && weight < FLT_MAX) || (*end && *end != ',')) break;
        mix.weights[mix.count++] = weight;
        if (!*end) return mix;
    }
    refuse("--%s takes a weight above 0 for each --data, as in 0.7,0.3, not '%s'", which->name,
           text);
    return mix;
}

/* The units are powers of 1024, and may be written as in 80G, 80GB or 80GiB. */
static int64_t parse_size(const tg_flag *which, const char *text) {
    static const char units[] = "KMGT";
    char *end;
    double value = strtod(text, &end);
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    if (unit) value = ldexp(value, 10 * (int)(unit - units + 1));
    if (!unit || (end[1] && strcasecmp(end + 1, "B") != 0 && strcasecmp(end + 1, "iB") != 0) ||
        !(value >= 1 && value < 0x1p62))
        refuse("--%s takes a size with its unit, such as 512M or 80G, not '%s'", which->name, text);
    return tg_error() == TG_OK ? (int64_t)value : 0;
}

static int parse_choice(const tg_flag *which, const char *text) {
    char list[128] = "";
    for (int i = 0; which->choices[i]; i++) {
        if (strcmp(which->choices[i], text) == 0) return i;
        const char *separator = i == 0 ? "" : which->choices[i + 1] ? ", " : " or ";
        size_t used = strlen(list);
        snprintf(list + used, sizeof list - used, "%s%s", separator, which->choices[i]);
    }
    refuse("--%s takes %s, not '%s'", which->name, list, text);
    return 0;
}

static int64_t parse_step(const tg_flag *which, const char *text) {
    if (strcmp(text, "best") == 0) return TG_BEST_STEP;
    if (strcmp(text, "last") == 0) return TG_LAST_STEP;
    if (!isdigit((unsigned char)*text))
        refuse("--%s takes a step's number, best or last, not '%s'", which->name, text);
    return parse_count(which, text, INT64_MAX);
}

/* A:B, with either end open, or a single step. */
static tg_step_range parse_range(const tg_flag *which, const char *text) {
    char *end = (char *)text;
    tg_step_range range = {*text == ':' ? 1 : strtoll(text, &end, 10), INT64_MAX};
    if (*end != ':')
        range.last = range.first;
    else if (*++end)
        range.last = strtoll(end, &end, 10);
    if (*end || range.first < 1 || range.last < range.first)
        refuse("--%s takes A:B with 1 <= A <= B, not '%s'", which->name, text);
    return range;
}

/* Slurm's forms: M, M:S, H:M:S, D-H, D-H:M and D-H:M:S, with 0 or UNLIMITED for no limit. */
static int64_t parse_duration(const tg_flag *which, const char *text) {
    static const int64_t units[] = {86400, 3600, 60, 1};
    if (strcasecmp(text, "UNLIMITED") == 0 || strcasecmp(text, "INFINITE") == 0) return -1;
    size_t first = strchr(text, '-') ? 0 : strchr(text, ':') != strrchr(text, ':') ? 1 : 2;
    int64_t seconds = 0;
    char *next = (char *)text;
    for (size_t unit = first; unit < TG_LENGTH(units) && isdigit((unsigned char)*next); unit++) {
        int64_t count = strtoll(next, &next, 10);
        if (count > INT_MAX) break;
        seconds += count * units[unit];
        if (!*next) return seconds > 0 ? seconds : -1;
        if (*next++ != (unit == 0 ? '-' : ':')) break;
    }
    refuse("--%s takes MINUTES, MM:SS, HH:MM:SS or DAYS-HH[:MM[:SS]], not '%s'", which->name, text);
    return 0;
}

static uint32_t parse_ids(const tg_flag *which, const char *text) {
    uint32_t ids = 0;
    char *end;
    for (const char *at = text; isdigit((unsigned char)*at); at = end + 1) {
        long id = strtol(at, &end, 10);
        if (id > 15 || (*end && *end != ',') || ids >> id & 1) break;
        ids |= 1U << id;
        if (!*end) return ids;
    }
    refuse("--%s takes different numbers from 0 to 15, as in 2,3, not '%s'", which->name, text);
    return 0;
}

static void add_change(tg_simulation_options *simulation, const char *text) {
    if (simulation->change_count < TG_MOST_MACHINE_CHANGES)
        simulation->changes[simulation->change_count++] = text;
    else
        refuse("--set may be given at most %d times", TG_MOST_MACHINE_CHANGES);
}

static void add_axis(tg_sweep_options *sweep, const char *text) {
    if (sweep->count < TG_MOST_SWEEPS)
        sweep->axes[sweep->count++] = text;
    else
        refuse("--sweep may be given at most %d times", TG_MOST_SWEEPS);
}

static void add_source(const char **sources, const char *text) {
    size_t count = 0;
    while (sources[count] && strcmp(sources[count], text) != 0) count++;
    if (count < TG_MOST_SOURCES)
        sources[count] = text;
    else
        refuse("--data may be given at most %d times; a folder may hold any number of files",
               TG_MOST_SOURCES);
}

static void add_pattern(const char **patterns, const char *text) {
    size_t count = 0;
    while (patterns[count]) count++;
    if (count < TG_MOST_FROZEN_PATTERNS)
        patterns[count] = text;
    else
        refuse("--freeze may be given at most %d times", TG_MOST_FROZEN_PATTERNS);
}

void tg_store_flag(const tg_flag *which, const char *text, tg_arguments *arguments) {
    static const tg_dtype dtypes[] = {TG_F32, TG_BF16, TG_F16}; /* in the order of the choices */
    void *field = (char *)arguments + which->offset;
    if (!text) {
        *(bool *)field = which->kind == SWITCH_ON;
        return;
    }
    if (!*text && which->kind != ANY_TEXT) refuse("--%s is empty", which->name);
    switch (which->kind) {
    case ANY_TEXT:
    case TEXT: *(const char **)field = text; break;
    case SMALL_COUNT: *(int *)field = (int)parse_count(which, text, INT_MAX); break;
    case COUNT: *(int64_t *)field = parse_count(which, text, INT64_MAX); break;
    case SIZE: *(int64_t *)field = parse_size(which, text); break;
    case NUMBER:
    case PROBABILITY:
    case FRACTION: *(double *)field = parse_number(which, text); break;
    case CHOICE: *(int *)field = parse_choice(which, text); break;
    case DTYPE: *(tg_dtype *)field = dtypes[parse_choice(which, text)]; break;
    case STEP: *(int64_t *)field = parse_step(which, text); break;
    case STEP_RANGE: *(tg_step_range *)field = parse_range(which, text); break;
    case DURATION: *(int64_t *)field = parse_duration(which, text); break;
    case GPU_IDS: *(uint32_t *)field = parse_ids(which, text); break;
    case CHANGE: add_change(field, text); break;
    case SHARE: *(double *)field = parse_share(which, text); break;
    case WARMUP: parse_warmup(which, text, field); break;
    case WEIGHTS: *(tg_mix *)field = parse_weights(which, text); break;
    case SOURCE: add_source(field, text); break;
    case PATTERN: add_pattern(field, text); break;
    case AXIS: add_axis(field, text); break;
    default: break;
    }
}
