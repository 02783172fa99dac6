/* Each JSON value becomes the text that would be typed, so that one parser serves both. */
#include "cli/flags/config.h"

#include <stdlib.h>
#include <string.h>

#include "cli/flags/repeated_run.h"
#include "cli/flags/table.h"
#include "io/json.h"
#include "io/support.h"

bool tg_flag_overrules(const char *flag, const char *value, const char *name) {
    static const struct {
        const char *flag, *value; /* NULL is any value */
        const char *overruled[2];
    } rules[] = {
        {"steps", NULL, {"epochs"}},
        {"epochs", NULL, {"steps"}},
        {"val", NULL, {"hold-out"}},
        {"hold-out", NULL, {"val"}},
        {"data", NULL, {"mix"}},
        {"optimizer", "sgd", {"beta1", "beta2"}},
        {"optimizer", "adam", {"momentum", "nesterov"}},
        {"optimizer", "adamw", {"momentum", "nesterov"}},
        {"momentum", "0", {"nesterov"}},
    };
    for (size_t r = 0; r < TG_LENGTH(rules); r++) {
        if (strcmp(rules[r].flag, flag) != 0) continue;
        if (rules[r].value && strcmp(rules[r].value, value) != 0) continue;
        for (size_t o = 0; o < TG_LENGTH(rules[r].overruled) && rules[r].overruled[o]; o++)
            if (strcmp(rules[r].overruled[o], name) == 0) return true;
    }
    return strcmp(flag, name) == 0;
}

static bool is_repeated(const tg_flag *which) {
    return which->kind == SOURCE || which->kind == PATTERN || which->kind == CHANGE ||
           which->kind == AXIS;
}

static bool takes_commas(const tg_flag *which) {
    return which->kind == WEIGHTS || which->kind == GPU_IDS ||
           which->offset == OPTION(changes.lora.targets);
}

static bool takes_numbers(const tg_flag *which) {
    return which->kind != TEXT && which->kind != ANY_TEXT && !which->choices && !is_repeated(which);
}

static void refuse_type(const char *key, const tg_flag *which, const json_t *value) {
    static const char *const types[] = {
        [JSON_OBJECT] = "an object", [JSON_ARRAY] = "a list",  [JSON_STRING] = "a string",
        [JSON_INTEGER] = "a number", [JSON_REAL] = "a number", [JSON_TRUE] = "true",
        [JSON_FALSE] = "false",      [JSON_NULL] = "null"};
    refuse("\"%s\" takes %s%s, not %s", key,
           !which->placeholder    ? "true or false"
           : takes_numbers(which) ? "a number"
                                  : "a string",
           is_repeated(which) || takes_commas(which) ? " or a list of them" : "",
           types[json_typeof(value)]);
}

/* A number gets the fewest digits that give it back, so that an error shows it as it was written.
 */
static json_t *text_of(const char *key, const tg_flag *which, json_t *value) {
    if (json_is_string(value)) return json_incref(value);
    if (!json_is_number(value) || !takes_numbers(which)) {
        refuse_type(key, which, value);
        return json_string("");
    }
    if (json_is_integer(value)) return json_sprintf("%lld", json_integer_value(value));
    char digits[32];
    snprintf(digits, sizeof digits, "%.15g", json_real_value(value));
    return json_sprintf("%.*g", strtod(digits, NULL) == json_real_value(value) ? 15 : 17,
                        json_real_value(value));
}

static json_t *joined_with_commas(const json_t *texts) {
    char *all = NULL;
    size_t size;
    FILE *stream = open_memstream(&all, &size);
    for (size_t i = 0; stream && i < json_array_size(texts); i++)
        fprintf(stream, "%s%s", i ? "," : "", json_string_value(json_array_get(texts, i)));
    json_t *list = stream && fclose(stream) == 0 ? json_pack("[s]", all) : NULL;
    if (!list) tg_raise(TG_ERROR_MEMORY, "no memory for a list");
    free(all);
    return list;
}

static json_t *texts_of(const char *key, const tg_flag *which, json_t *value) {
    if (!json_is_array(value) || !(is_repeated(which) || takes_commas(which)))
        return json_pack("[o]", text_of(key, which, value));
    json_t *texts = json_array();
    for (size_t i = 0; i < json_array_size(value); i++)
        json_array_append_new(texts, text_of(key, which, json_array_get(value, i)));
    if (is_repeated(which) || json_array_size(texts) == 0) return texts;
    json_t *joined = joined_with_commas(texts);
    json_decref(texts);
    return joined;
}

/* "shuffle" stands for the opposite of --no-shuffle, as it does in run.json. */
static const tg_flag *find_key(const char *key, unsigned commands, bool *is_opposite) {
    char negated[64], *name = negated + strlen("no-");
    snprintf(negated, sizeof negated, "no-%s", key);
    for (char *underscore; (underscore = strchr(name, '_'));) *underscore = '-';
    const tg_flag *which = tg_find_flag(commands, name);
    *is_opposite = !which;
    return which ? which : tg_find_flag(commands, negated);
}

static void refuse_key(const char *key, const json_t *file) {
    bool is_opposite;
    if (json_object_get(file, "model_type"))
        refuse("it has a \"model_type\", so it is a model's config; give it as --model");
    else if (*key == '-')
        refuse("write the key \"%.64s\" without its leading dashes", key);
    else if (find_key(key, ~0U, &is_opposite))
        refuse("\"%s\" is a flag of another command", key);
    else
        refuse("the key \"%.64s\" is no flag; --help lists them", key);
}

static json_t *flags_in(json_t *file, tg_command_id command) {
    json_t *flags = json_object(), *value;
    const char *key;
    json_object_foreach(file, key, value) {
        bool is_opposite;
        const tg_flag *which = find_key(key, command, &is_opposite);
        if (!which)
            refuse_key(key, file);
        else if (which->offset == offsetof(tg_arguments, config))
            refuse("it has the key \"config\", but one file cannot name another");
        else if (json_object_get(flags, which->name))
            refuse("\"%s\" gives --%s a second time", key, which->name);
        else if (json_is_null(value))
            continue;
        else if (which->placeholder)
            json_object_set_new(flags, which->name, texts_of(key, which, value));
        else if (json_is_boolean(value))
            json_object_set_new(flags, which->name,
                                json_is_true(value) != is_opposite ? json_pack("[n]")
                                                                   : json_array());
        else
            refuse_type(key, which, value);
        if (tg_error() != TG_OK) break;
    }
    return flags;
}

json_t *tg_read_config(const char *path, tg_command_id command) {
    char *own_path = tg_text(tg_is_folder(path) ? "%s/run.json" : "%s", path);
    json_t *file = own_path ? tg_load_json(own_path) : NULL;
    free(own_path);
    if (!file) return NULL;
    tg_scope scope = tg_scope_begin();
    json_t *entries = tg_describes_run(file) ? tg_flags_to_repeat(file) : json_incref(file);
    json_t *flags = entries ? flags_in(entries, command) : NULL;
    json_decref(entries);
    json_decref(file);
    if (tg_scope_pass_in(scope, path) == TG_OK) return flags;
    json_decref(flags);
    return NULL;
}
