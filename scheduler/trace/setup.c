#include "scheduler/trace/setup.h"

#include "runtime/base/shape.h"
#include "runtime/platform/environment.h"
#include "runtime/platform/this_machine.h"
#include "scheduler/trace/command_line.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static struct {
    tg_text_buffer command;  /* the items of its list */
    tg_text_buffer at_start; /* the keys that do not change after tg_init */
    uint64_t (*seed)(void);
} setup;

static void empty(tg_text_buffer *text) {
    free(text->bytes);
    *text = (tg_text_buffer){0};
}

static void put_buffer(tg_text_buffer *text, const tg_text_buffer *part) {
    tg_put_bytes(text, part->bytes, part->length);
    text->failed |= part->failed;
}

static bool is_users_name(const char *name) {
    const char *user = getenv("USER");
    const char *home = getenv("HOME");
    const char *slash = home ? strrchr(home, '/') : NULL;
    return (user && strcmp(name, user) == 0) || (slash && strcmp(name, slash + 1) == 0);
}

/* The folders of a path that starts at the root tell who made the file and where, so only its last
 * name is kept. In a list, all is cut from the first such path up to the last slash. */
static tg_short_text without_folders(const char *value) {
    size_t path = 0;
    while (value[path] &&
           !(strchr("/~", value[path]) && (path == 0 || strchr(" :=,", value[path - 1]))))
        path++;
    size_t end = strlen(value);
    while (end > path && value[end - 1] == '/') end--;
    size_t start = end;
    while (start > path && value[start - 1] != '/') start--;
    char last[256];
    snprintf(last, sizeof last, "%.*s", (int)(end - start), value + start);
    tg_short_text kept;
    snprintf(kept.text, sizeof kept.text, "%.*s%s%s", (int)tg_min64((int64_t)path, 250), value,
             value[path] ? ".../" : "", is_users_name(last) ? "" : last);
    return kept;
}

void tg_note_command(const char *name) {
    empty(&setup.command);
    for (const char *before = ""; *name; before = ",") {
        tg_short_text word;
        size_t length = strcspn(name, " ");
        snprintf(word.text, sizeof word.text, "%.*s", (int)length, name);
        tg_put_string(&setup.command, before, word.text);
        name += length + (name[length] == ' ');
    }
}

void tg_note_flag(const char *name, const char *value) {
    /* These say only where the results go. */
    static const char *const outputs[] = {"out", "trace", "json", "dot", "save", "html", "csv"};
    for (int o = 0; o < TG_COUNT_OF(outputs); o++)
        if (strcmp(name, outputs[o]) == 0) return;
    char word[sizeof(tg_short_text) + 64];
    snprintf(word, sizeof word, "--%.32s%s%s", name, value ? "=" : "",
             value ? without_folders(value).text : "");
    tg_put_string(&setup.command, ",", word);
}

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

typedef enum { UNRELATED, IN_FORCE, IGNORED } variable_effect;

/* Our other variables steer only the build. */
static variable_effect effect_of(const char *name) {
    static const char *const ours[] = {"TILEGRAD_ISA", "TILEGRAD_NO_FAST_PATHS", "TILEGRAD_NETWORK",
                                       "TILEGRAD_RANK_TIMEOUT"};
    if (starts_with(name, "STARPU_")) return tg_overrules_variable(name) ? IGNORED : IN_FORCE;
    if (starts_with(name, "TILEGRAD_EMULATED_"))
        return strcmp(tg_hardware_kind(), "emulated") == 0 ? IN_FORCE : UNRELATED;
    for (int v = 0; v < TG_COUNT_OF(ours); v++)
        if (strcmp(name, ours[v]) == 0) return IN_FORCE;
    return UNRELATED;
}

/* The environment's entry that follows `last` in the order of the alphabet, or NULL. Sorted, the
 * same variables give the same file from any shell. */
static const char *entry_after(const char *last) {
    const char *next = NULL;
    for (char **entry = environ; entry && *entry; entry++)
        if (strcmp(*entry, last) > 0 && (!next || strcmp(*entry, next) < 0)) next = *entry;
    return next;
}

/* The values of ignored variables are left out: they changed nothing, and some name hosts. */
static void put_variables(tg_text_buffer *text, variable_effect wanted) {
    const char *before = "";
    for (const char *entry = "STARPU_"; (entry = entry_after(entry)) && *entry < 'U';) {
        tg_short_text name;
        size_t length = strcspn(entry, "=");
        snprintf(name.text, sizeof name.text, "%.*s", (int)length, entry);
        if (!entry[length] || effect_of(name.text) != wanted) continue;
        tg_put_string(text, before, name.text);
        if (wanted == IN_FORCE) tg_put_string(text, ":", without_folders(entry + length + 1).text);
        before = ",";
    }
}

static void put_switch(tg_text_buffer *text, const char *before, bool is_on) {
    tg_put(text, before);
    tg_put(text, is_on ? "true" : "false");
}

static void put_options(tg_text_buffer *text, const tg_init_options *options, const char *policy) {
    const tg_machine *machine = tg_this_machine();
    int64_t workers[] = {[TG_DEVICE_CPU] = 0, [TG_DEVICE_CUDA] = 0};
    int64_t ranks = 1;
    for (int d = 0; d < machine->device_count; d++) {
        workers[machine->devices[d].kind] += machine->devices[d].workers;
        ranks = tg_max64(ranks, machine->devices[d].rank + 1);
    }
    tg_put_string(text, ",\n\"options\":{\"scheduler\":", policy);
    tg_put_integer(text, ",\"ranks\":", ranks);
    tg_put_integer(text, ",\"cpus\":", workers[TG_DEVICE_CPU]);
    tg_put_integer(text, ",\"gpus\":", workers[TG_DEVICE_CUDA]);
    tg_put_integer(text, ",\"split\":", options->split);
    put_switch(text, ",\"fusion\":", options->fusion);
    put_switch(text, ",\"tf32\":", options->tf32);
    put_switch(text, ",\"free_placement\":", options->free_placement);
    put_switch(text, ",\"planned_moves\":", options->planned_moves);
    if (options->placement)
        tg_put_string(text, ",\"placement\":", without_folders(options->placement).text);
    tg_put_integer(text, ",\"micro_batch\":", options->micro_batch);
    tg_put_integer(text, ",\"memory\":", options->memory);
    tg_put_integer(text, ",\"gpu_memory\":", options->gpu_memory);
    tg_put(text, "}");
}

/* A GPU's line of tg_gpu_report starts with its model, which a comma and its memory follow. */
static tg_short_text model_in_line(int number) {
    const char *line = tg_gpu_report();
    for (; number > 0 && strchr(line, '\n'); number--) line = strchr(line, '\n') + 1;
    const char *end = line;
    while (
        *end && *end != '\n' &&
        !(starts_with(end, ", ") && starts_with(end + 2 + strspn(end + 2, "0123456789."), " GiB")))
        end++;
    tg_short_text model;
    snprintf(model.text, sizeof model.text, "%.*s", (int)(end - line), line);
    return model;
}

/* Only rank 0 writes results. Its GPUs are the first devices, and it knows only their names. */
tg_short_text tg_device_model(const tg_device *device) {
    const tg_device *devices = tg_this_machine()->devices;
    tg_short_text model = {""};
    if (device->kind == TG_DEVICE_CPU) {
        if (device->rank == 0 || tg_this_description())
            snprintf(model.text, sizeof model.text, "%s", tg_this_topology()->name);
        return model;
    }
    if (device->rank == 0) return model_in_line((int)(device - devices));
    for (const tg_device *own = devices; own->rank == 0 && own < device; own++)
        if (tg_are_alike(own, device)) return model_in_line((int)(own - devices));
    return model;
}

static void put_machine(tg_text_buffer *text) {
    const tg_description *description = tg_this_description();
    if (description) {
        char checksum[17];
        snprintf(checksum, sizeof checksum, "%016" PRIx64, description->checksum);
        tg_put_string(text, ",\n\"machine\":", description->name);
        tg_put_string(text, ",\"machine_checksum\":", checksum);
    }
    const tg_machine *machine = tg_this_machine();
    tg_put(text, ",\n\"models\":{");
    for (int d = 0; d < machine->device_count; d++) {
        tg_put_string(text, d ? "," : "", tg_device_name(&machine->devices[d]).text);
        tg_put_string(text, ":", tg_device_model(&machine->devices[d]).text);
    }
    tg_put(text, "}");
}

void tg_setup_start(const tg_init_options *options, const char *policy, const char *build,
                    uint64_t (*seed)(void)) {
    tg_text_buffer *text = &setup.at_start;
    setup.seed = seed;
    tg_put_string(text, ",\n\"tilegrad\":", TG_VERSION);
    tg_put_string(text, ",\"build\":", build);
    put_options(text, options, policy);
    put_machine(text);
    tg_put(text, ",\n\"variables\":{");
    put_variables(text, IN_FORCE);
    tg_put(text, "},\"ignored_variables\":[");
    put_variables(text, IGNORED);
    tg_put(text, "]");
}

void tg_setup_stop(void) {
    empty(&setup.at_start);
}

void tg_put_setup(tg_text_buffer *text, const char *before) {
    tg_put(text, before);
    tg_put(text, "{\"command\":[");
    put_buffer(text, &setup.command);
    if (setup.command.length == 0) tg_put_string(text, "", program_invocation_short_name);
    /* A reader of JSON may not take a number of 2^63 or more, so such a seed is written as text. */
    uint64_t seed = setup.seed();
    char digits[24];
    snprintf(digits, sizeof digits, seed > INT64_MAX ? "\"%" PRIu64 "\"" : "%" PRIu64, seed);
    tg_put(text, "],\"seed\":");
    tg_put(text, digits);
    put_buffer(text, &setup.at_start);
    tg_put(text, "}");
}
