#include "cli/sweep/grid.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli/flags/config.h"
#include "cli/sweep/variables.h"
#include "io/support.h"

#define refuse(...) tg_raise(TG_ERROR_ARGUMENT, __VA_ARGS__)

/* Flags of simulate that name an output, or that concern only a run's folder. */
static const char *const without_effect[] = {
    "json", "csv",  "html",        "jobs",       "sweep",      "trace",           "trace-steps",
    "out",  "keep", "resume-from", "time-limit", "eval-every", "checkpoint-every"};

static const char *text_at(const json_t *list, size_t place) {
    return json_string_value(json_array_get(list, place));
}

/* A path need not be UTF-8, and must reach the simulation as it is. So these strings are not
 * checked here, and only copies of them are written as JSON. */
static void append_text(json_t *list, char *text) {
    if (text) json_array_append_new(list, json_string_nocheck(text));
    free(text);
}

/* Cuts text at each `separator` that no backslash precedes, and trims the parts. */
static json_t *split(const char *text, size_t length, char separator) {
    json_t *parts = json_array();
    char *part = tg_zeroed(length + 1, 1);
    for (size_t at = 0, used = 0; part && at <= length; at++) {
        if (at == length || text[at] == separator) {
            while (used > 0 && isspace((unsigned char)part[used - 1])) used--;
            json_array_append_new(parts, json_stringn_nocheck(part, used));
            used = 0;
        } else if (used > 0 || !isspace((unsigned char)text[at])) {
            if (text[at] == '\\' && at + 1 < length && text[at + 1] == separator) at++;
            part[used++] = text[at];
        }
    }
    free(part);
    return parts;
}

static bool is_swept(const tg_grid *grid, const char *name, size_t length) {
    for (int a = 0; a < grid->axis_count; a++)
        for (size_t n = 0; n < json_array_size(grid->axes[a].names); n++) {
            const char *other = text_at(grid->axes[a].names, n);
            if (strlen(other) == length && strncmp(other, name, length) == 0) return true;
        }
    return false;
}

/* A flag may be typed with its dashes, and with underscores as in run.json. */
static tg_swept_kind find_kind(char *name) {
    if (strncmp(name, "STARPU_", 7) == 0) return TG_SWEPT_VARIABLE;
    if (tg_names_machine_field(name)) return TG_SWEPT_FIELD;
    for (char *underscore; (underscore = strchr(name, '_'));) *underscore = '-';
    for (size_t f = 0; f < TG_LENGTH(without_effect); f++)
        if (strcmp(name, without_effect[f]) == 0)
            refuse("--%s does not bear on a step, so it is not swept", name);
    if (strcmp(name, "config") == 0) refuse("sweep the flags in which the files differ");
    if (strcmp(name, "set") == 0) refuse("sweep the field itself, as in links.switch_gb_s=12,25");
    bool is_switch = false;
    if (!tg_command_has_flag(TG_COMMAND_SIMULATE, name, &is_switch))
        refuse("'%s' is no flag of simulate, no field of a machine's file such as "
               "links.switch_gb_s, and no STARPU_ variable",
               name);
    return is_switch ? TG_SWEPT_SWITCH : TG_SWEPT_FLAG;
}

static void read_names(const tg_grid *grid, tg_axis *axis, const json_t *names) {
    if (json_array_size(names) > TG_MOST_TIED_NAMES)
        refuse("at most %d names may be tied", TG_MOST_TIED_NAMES);
    for (size_t n = 0; n < json_array_size(names) && tg_error() == TG_OK; n++) {
        char *name = tg_text("%s", text_at(names, n) + strspn(text_at(names, n), "-"));
        if (!name) return;
        axis->kinds[n] = find_kind(name);
        if (is_swept(grid, name, strlen(name)))
            refuse("%s is swept twice; list all its values in one --sweep", name);
        append_text(axis->names, name);
    }
}

static const char *state_of_switch(const char *name, const char *text) {
    static const char *const words[] = {"off", "on", "false", "true", "no", "yes", "0", "1"};
    for (size_t w = 0; w < TG_LENGTH(words); w++)
        if (strcasecmp(text, words[w]) == 0) return words[w % 2];
    refuse("%s is a switch, which takes off and on, not '%s'", name, text);
    return text;
}

/* With tied names, the text has a part for each, or one for all. */
static void add_value(tg_axis *axis, const char *text) {
    size_t count = json_array_size(axis->names);
    json_t *parts = split(text, strlen(text), count > 1 ? ':' : '\0');
    bool is_shared = json_array_size(parts) == 1;
    if (!is_shared && json_array_size(parts) != count)
        refuse("'%s' must have one part, or one for each of the %zu names", text, count);
    json_t *value = json_array();
    for (size_t n = 0; n < count && tg_error() == TG_OK; n++) {
        const char *part = text_at(parts, is_shared ? 0 : n);
        if (!part || !*part)
            refuse("a value is empty; " TG_DEFAULT_VALUE " stands for leaving it out");
        else if (axis->kinds[n] == TG_SWEPT_SWITCH && strcmp(part, TG_DEFAULT_VALUE) != 0)
            part = state_of_switch(text_at(axis->names, n), part);
        json_array_append_new(value, json_string_nocheck(part));
    }
    for (size_t v = 0; v < json_array_size(axis->values); v++)
        if (json_equal(value, json_array_get(axis->values, v)))
            refuse("the value %s comes twice", text);
    if (json_array_size(axis->values) == TG_MOST_POINTS)
        refuse("a sweep has at most %d combinations", TG_MOST_POINTS);
    json_array_append_new(axis->values, value);
    json_decref(parts);
}

/* FIRST..LAST stands for the whole numbers from one to the other. */
static void add_values(tg_axis *axis, const char *text) {
    static const char digits[] = "0123456789";
    size_t before = strspn(text, digits);
    const char *rest = before > 0 && strncmp(text + before, "..", 2) == 0 ? text + before + 2 : "";
    if (!*rest || rest[strspn(rest, digits)]) {
        add_value(axis, text);
        return;
    }
    int64_t first = strtoll(text, NULL, 10), last = strtoll(rest, NULL, 10);
    if (last < first || last == INT64_MAX) refuse("%s is no rising range, such as 0..9", text);
    for (int64_t number = first; number <= last && tg_error() == TG_OK; number++) {
        char single[24];
        snprintf(single, sizeof single, "%" PRId64, number);
        add_value(axis, single);
    }
}

static void read_axis(tg_grid *grid, const char *text) {
    tg_axis *axis = &grid->axes[grid->axis_count++];
    *axis = (tg_axis){.names = json_array(), .values = json_array()};
    const char *equals = strchr(text, '=');
    if (!equals) {
        refuse("give a name and its values, as in batch=64,128,256");
        return;
    }
    json_t *names = split(text, (size_t)(equals - text), ':');
    json_t *values = split(equals + 1, strlen(equals + 1), ',');
    read_names(grid, axis, names);
    for (size_t v = 0; v < json_array_size(values) && tg_error() == TG_OK; v++)
        add_values(axis, text_at(values, v));
    json_decref(names);
    json_decref(values);
}

static bool is_path_of_policy(const char *name) {
    return name && (strchr(name, '/') || strstr(name, ".so"));
}

static bool has_users_policy(const tg_grid *grid, const tg_arguments *arguments) {
    bool has_one = is_path_of_policy(arguments->options.runtime.scheduler);
    for (int point = 0; point < grid->point_count && !has_one; point++) {
        json_t *values = tg_values_at(grid, point);
        has_one = is_path_of_policy(json_string_value(json_object_get(values, "sched")));
        json_decref(values);
    }
    return has_one;
}

static void check_variables(const tg_axis *axis, bool allows_unknown) {
    for (size_t n = 0; n < json_array_size(axis->names); n++)
        for (size_t v = 0; v < json_array_size(axis->values); v++) {
            const char *value = text_at(json_array_get(axis->values, v), n);
            if (axis->kinds[n] == TG_SWEPT_VARIABLE && strcmp(value, TG_DEFAULT_VALUE) != 0)
                tg_check_variable(text_at(axis->names, n), value, allows_unknown);
        }
}

tg_status tg_read_grid(const tg_arguments *arguments, tg_grid *grid) {
    *grid = (tg_grid){0};
    double points = 1;
    for (int a = 0; a < arguments->sweep.count; a++) {
        /* The context is cut short, since a list of values may be longer than a message. */
        char context[80];
        snprintf(context, sizeof context, "--sweep %s", arguments->sweep.axes[a]);
        tg_scope scope = tg_scope_begin();
        read_axis(grid, arguments->sweep.axes[a]);
        if (tg_scope_pass_in(scope, context) != TG_OK) return tg_error();
        points *= tg_value_count(grid, a);
    }
    if (points > TG_MOST_POINTS)
        return refuse("these sweeps have %.0f combinations, and the limit is %d", points,
                      TG_MOST_POINTS);
    grid->point_count = (int)points;
    bool allows_unknown = has_users_policy(grid, arguments);
    for (int a = 0; a < grid->axis_count; a++) check_variables(&grid->axes[a], allows_unknown);
    return tg_error();
}

void tg_free_grid(tg_grid *grid) {
    for (int a = 0; a < grid->axis_count; a++) {
        json_decref(grid->axes[a].names);
        json_decref(grid->axes[a].values);
    }
}

int tg_value_place(const tg_grid *grid, int point, int axis) {
    for (int inner = axis + 1; inner < grid->axis_count; inner++)
        point /= tg_value_count(grid, inner);
    return point % tg_value_count(grid, axis);
}

static const json_t *value_at(const tg_grid *grid, int point, int axis) {
    return json_array_get(grid->axes[axis].values, (size_t)tg_value_place(grid, point, axis));
}

json_t *tg_values_at(const tg_grid *grid, int point) {
    json_t *values = json_object();
    for (int a = 0; a < grid->axis_count; a++)
        for (size_t n = 0; n < json_array_size(grid->axes[a].names); n++)
            json_object_set_nocheck(values, text_at(grid->axes[a].names, n),
                                    json_array_get(value_at(grid, point, a), n));
    return values;
}

static void append_flag(json_t *words, const char *name, const char *value) {
    append_text(words, tg_text("--%s", name));
    if (value) append_text(words, tg_text("%s", value));
}

static bool is_for_points(const tg_grid *grid, const tg_flag_use *use) {
    static const char *const of_the_sweep[] = {"sweep", "jobs", "json", "csv", "html"};
    for (size_t f = 0; f < TG_LENGTH(of_the_sweep); f++)
        if (strcmp(use->name, of_the_sweep[f]) == 0) return false;
    const char *name = strcmp(use->name, "set") == 0 ? use->value : use->name;
    return !is_swept(grid, name, strcspn(name, "="));
}

static bool is_overruled(const tg_grid *grid, int point, const tg_flag_use *use) {
    for (int a = 0; a < grid->axis_count && use->is_from_config; a++)
        for (size_t n = 0; n < json_array_size(grid->axes[a].names); n++) {
            const char *value = text_at(value_at(grid, point, a), n);
            if (strcmp(value, TG_DEFAULT_VALUE) != 0 &&
                tg_flag_overrules(text_at(grid->axes[a].names, n), value, use->name))
                return true;
        }
    return false;
}

json_t *tg_flags_at(const tg_grid *grid, const tg_arguments *arguments, int point) {
    json_t *words = json_array();
    for (const tg_flag_use *use = arguments->sweep.uses;
         use < arguments->sweep.uses + arguments->sweep.use_count; use++)
        if (is_for_points(grid, use) && !is_overruled(grid, point, use))
            append_flag(words, use->name, use->value);
    for (int a = 0; a < grid->axis_count; a++) {
        const tg_axis *axis = &grid->axes[a];
        for (size_t n = 0; n < json_array_size(axis->names); n++) {
            const char *name = text_at(axis->names, n);
            const char *value = text_at(value_at(grid, point, a), n);
            if (strcmp(value, TG_DEFAULT_VALUE) == 0) continue;
            if (axis->kinds[n] == TG_SWEPT_FLAG) append_flag(words, name, value);
            if (axis->kinds[n] == TG_SWEPT_SWITCH && strcmp(value, "on") == 0)
                append_flag(words, name, NULL);
            if (axis->kinds[n] != TG_SWEPT_FIELD) continue;
            append_flag(words, "set", NULL);
            append_text(words, tg_text("%s=%s", name, value));
        }
    }
    return words;
}

json_t *tg_variables_at(const tg_grid *grid, int point) {
    json_t *variables = json_array();
    for (int a = 0; a < grid->axis_count; a++)
        for (size_t n = 0; n < json_array_size(grid->axes[a].names); n++) {
            if (grid->axes[a].kinds[n] != TG_SWEPT_VARIABLE) continue;
            const char *name = text_at(grid->axes[a].names, n);
            const char *value = text_at(value_at(grid, point, a), n);
            append_text(variables, strcmp(value, TG_DEFAULT_VALUE) == 0
                                       ? tg_text("%s", name)
                                       : tg_text("%s=%s", name, value));
        }
    return variables;
}
