#include "simulation/changes.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define refuse(...) tg_raise(TG_ERROR_ARGUMENT, __VA_ARGS__)

/* `path` ends at its '='. A NULL value removes the field. */
static void change_in_object(json_t *object, const char *path, json_t *value);

/* The index may be written as in "gpus[1].count" or "gpus.1.count". `rest` follows "gpus". */
static void change_in_models(json_t *models, const char *rest, json_t *value) {
    size_t first = 0, end = json_array_size(models);
    if (isdigit((unsigned char)rest[1])) {
        char *after;
        first = strtoul(rest + 1, &after, 10);
        if (first >= end) {
            refuse("the machine has %zu model%s of GPU, counted from 0", end, end == 1 ? "" : "s");
            return;
        }
        end = first + 1;
        rest = after + (*rest == '[' && *after == ']');
    }
    if (*rest != '.') {
        refuse("a field of GPUs is named as in gpus.pcie_gb_s, or gpus[1].pcie_gb_s for one model");
        return;
    }
    for (size_t m = first; m < end; m++)
        change_in_object(json_array_get(models, m), rest + 1, value);
}

static void change_in_object(json_t *object, const char *path, json_t *value) {
    size_t length = strcspn(path, ".[=");
    if (path[length] == '=') {
        if (!value && json_object_deln(object, path, length) != 0)
            refuse("the machine has no %.*s to leave out", (int)length, path);
        if (value && json_object_setn(object, path, length, value) != 0)
            refuse("the field's name is not UTF-8");
        return;
    }
    /* Only the ops' factors can be begun with one field. */
    if (strncmp(path, "ops.", 4) == 0 && !json_object_get(object, "ops"))
        json_object_set_new(object, "ops", json_object());
    json_t *part = json_object_getn(object, path, length);
    if (strncmp(path, "gpus", length) == 0 && json_is_object(json_array_get(part, 0)))
        change_in_models(part, path + length, value);
    else if (json_is_object(part) && path[length] == '.')
        change_in_object(part, path + length + 1, value);
    else
        refuse("the machine has no %.*s with fields", (int)length, path);
}

tg_status tg_change_machine_file(json_t *file, const char *change) {
    const char *equals = strchr(change, '=');
    if (!equals || equals == change)
        return refuse("give a field and its value, as in links.switch_gb_s=12");
    json_t *value = NULL;
    if (strcmp(equals + 1, "none") != 0) {
        char *end;
        double number = strtod(equals + 1, &end);
        /* Jansson makes no value of a number that is not finite. */
        if (end > equals + 1 && !*end) value = json_real(number);
        if (!value) return refuse("a field takes a number, or none to leave it out");
    }
    change_in_object(file, change, value);
    json_decref(value);
    return tg_error();
}
