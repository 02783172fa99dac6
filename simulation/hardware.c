/* Reading and writing machine files. */
#include "simulation/hardware.h"

#include "io/json.h"
#include "io/support.h"
#include "runtime/base/error.h"
#include "runtime/base/fingerprint.h"
#include "simulation/changes.h"
#include "simulation/simulation.h"
#include "startup/op_table.h"

#include <math.h>
#include <stddef.h>
#include <string.h>

#define FORMAT "tilegrad-machine"
enum { VERSION = 1 };

extern const char tg_file_8xh100_json[], tg_file_4xa100_pcie_json[], tg_file_mixed_json[],
    tg_file_workstation_json[], tg_file_64_cores_json[];

static const struct {
    const char *name;
    const char *text;
} shipped[] = {{"8xh100", tg_file_8xh100_json},
               {"4xa100-pcie", tg_file_4xa100_pcie_json},
               {"mixed", tg_file_mixed_json},
               {"workstation", tg_file_workstation_json},
               {"64-cores", tg_file_64_cores_json}};

/* A kind of number in the file: its unit, and its bounds in that unit. The bounds are wide. They
 * catch a wrong unit, and keep every time finite and above 0. */
typedef struct {
    double unit;
    double least, most;
    bool is_whole;
} quantity;

static const quantity rate = {1e9, 1e-2, 1e8, false}, delay = {1e-6, 0, 1e5, false},
                      gib = {0x1p30, 1e-3, 65536, false}, mib = {0x1p20, 0, 65536, false},
                      share = {1, 0, 0.3, false}, factor = {1, 1e-2, 1e3, false},
                      cores = {1, 1, TG_MOST_CORES, true}, cards = {1, 1, TG_MAX_GPUS, true},
                      multiprocessors = {1, 1, 4096, true}, peak = {1e9, 1e-2, 1e8, false};

typedef struct {
    const char *key;
    const quantity *kind; /* NULL for a key that is allowed, but is read by other code */
    size_t offset;
    bool is_optional;
} field;

#define NUMBER(key, kind, type, member)                                                            \
    { key, &kind, offsetof(type, member), false }
#define OPTIONAL(key, kind, type, member)                                                          \
    { key, &kind, offsetof(type, member), true }
#define PROCESSOR_FIELDS                                                                           \
    {.key = "name"}, {.key = "ops"}, NUMBER("memory_gib", gib, tg_processor, memory),              \
        NUMBER("f32_gflops", rate, tg_processor, product_rate),                                    \
        NUMBER("bf16_gflops", rate, tg_processor, bf16_product_rate),                              \
        OPTIONAL("f64_gflops", rate, tg_processor, f64_product_rate),                              \
        OPTIONAL("peak_f32_gflops", peak, tg_processor, peaks.f32),                                \
        OPTIONAL("peak_bf16_gflops", peak, tg_processor, peaks.bf16),                              \
        NUMBER("vector_gflops", rate, tg_processor, vector_rate),                                  \
        NUMBER("memory_gb_s", rate, tg_processor, memory_rate),                                    \
        NUMBER("kernel_us", delay, tg_processor, kernel_time),                                     \
        NUMBER("task_us", delay, tg_processor, task_time)

static const field machine_fields[] = {{.key = "format"},
                                       {.key = "version"},
                                       {.key = "name"},
                                       {.key = "cpu"},
                                       {.key = "gpus"},
                                       {.key = "links"},
                                       OPTIONAL("noise", share, tg_hardware, noise),
                                       NUMBER("record_us", delay, tg_hardware, record_time),
                                       NUMBER("submit_us", delay, tg_hardware, submit_time),
                                       {0}};

static const field cpu_fields[] = {NUMBER("cores", cores, tg_processor, count),
                                   PROCESSOR_FIELDS,
                                   NUMBER("product_us", delay, tg_processor, product_time),
                                   NUMBER("core_gb_s", rate, tg_processor, core_memory_rate),
                                   NUMBER("cache_gb_s", rate, tg_processor, cache_rate),
                                   NUMBER("cache_mib", mib, tg_processor, cache_bytes),
                                   NUMBER("cores_per_cache", cores, tg_processor, cores_per_cache),
                                   {0}};

static const field gpu_fields[] = {
    {.key = "count"},
    NUMBER("multiprocessors", multiprocessors, tg_processor, count),
    PROCESSOR_FIELDS,
    OPTIONAL("tf32_gflops", rate, tg_processor, tf32_product_rate),
    OPTIONAL("peak_tf32_gflops", peak, tg_processor, peaks.tf32),
    OPTIONAL("sustained_gflops", rate, tg_processor, sustained_rate),
    OPTIONAL("attention_gflops", rate, tg_processor, attention_rate),
    OPTIONAL("instructions_g_s", rate, tg_processor, instruction_rate),
    NUMBER("launch_us", delay, tg_processor, launch_time),
    NUMBER("pcie_gb_s", rate, tg_processor, pcie_rate),
    OPTIONAL("nvlink_gb_s", rate, tg_processor, nvlink_rate),
    {0}};

static const field link_fields[] = {NUMBER("gpus_per_switch", cards, tg_hardware, gpus_per_switch),
                                    NUMBER("switch_gb_s", rate, tg_hardware, switch_rate),
                                    NUMBER("host_gb_s", rate, tg_hardware, host_rate),
                                    NUMBER("latency_us", delay, tg_hardware, latency),
                                    {0}};

#define refuse(...) tg_raise(TG_ERROR_FORMAT, __VA_ARGS__)

/* `where` is "" or an object's place, such as "gpus[1].". A number may come with its source. */
static void read_number(const json_t *value, const char *where, const char *key,
                        const quantity *kind, double *number) {
    if (json_array_size(value) == 2 && json_is_string(json_array_get(value, 1)))
        value = json_array_get(value, 0);
    double given = json_number_value(value);
    if (!value)
        refuse("%s%s is missing", where, key);
    else if (!json_is_number(value))
        refuse("%s%s must be a number, or a number and its source as in [1, \"estimate\"]", where,
               key);
    else if (given < kind->least || given > kind->most || (kind->is_whole && given != floor(given)))
        refuse("%s%s is %g; it takes a %snumber from %g to %g", where, key, given,
               kind->is_whole ? "whole " : "", kind->least, kind->most);
    else
        *number = given * kind->unit;
}

/* The key as a message may show it: a file's text must not act as a terminal's control codes. */
static const char *shown(const char *key, char text[static 32]) {
    snprintf(text, 32, "%s", key);
    for (char *letter = text; *letter; letter++)
        if (*letter < ' ' || *letter > '~') *letter = '?';
    return text;
}

static void refuse_unknown(const char *where, const char *key, const field *fields) {
    char known[512] = "";
    for (const field *f = fields; f->key; f++) {
        size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%s", used ? ", " : "", f->key);
    }
    refuse("%s%s is no field of a machine file; those beside it may be %s", where,
           shown(key, (char[32]){0}), known);
}

static void read_fields(json_t *object, const char *where, const field *fields, void *base) {
    if (!json_is_object(object))
        refuse("%.*s %s", (int)strlen(where) - 1, where,
               object ? "must be an object" : "is missing");
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) {
        const field *known = fields;
        while (known->key && strcmp(known->key, key) != 0) known++;
        if (!known->key) refuse_unknown(where, key, fields);
    }
    for (const field *f = fields; f->key; f++) {
        value = json_object_get(object, f->key);
        if (f->kind && (value || !f->is_optional))
            read_number(value, where, f->key, f->kind, (double *)((char *)base + f->offset));
    }
}

static void read_name(const json_t *object, const char *where, char name[static TG_NAME_SIZE]) {
    const char *text = json_string_value(json_object_get(object, "name"));
    bool is_fit = text && *text && strlen(text) < TG_NAME_SIZE;
    for (const char *letter = text; is_fit && *letter; letter++)
        is_fit = (unsigned char)*letter >= ' ';
    if (is_fit)
        snprintf(name, TG_NAME_SIZE, "%s", text);
    else
        refuse("%sname must be one line of text, of under %d bytes", where, TG_NAME_SIZE);
}

static bool is_op(const char *name) {
    size_t op = 0;
    while (op < tg_op_table_size && strcmp(tg_op_table[op]->name, name) != 0) op++;
    return op < tg_op_table_size;
}

static void read_biases(json_t *ops, const char *where, tg_processor *processor) {
    char place[32];
    snprintf(place, sizeof place, "%sops.", where);
    if (ops && (!json_is_object(ops) || json_object_size(ops) > TG_MOST_BIASES)) {
        refuse("%sops must be an object with a factor for each of at most %d ops", where,
               TG_MOST_BIASES);
        return;
    }
    const char *op;
    json_t *value;
    json_object_foreach(ops, op, value) {
        tg_op_bias *bias = &processor->biases[processor->bias_count++];
        char key[32];
        snprintf(bias->op, sizeof bias->op, "%s", op);
        read_number(value, place, shown(op, key), &factor, &bias->factor);
        if (!is_op(op) && strncmp(op, TG_CUSTOM_PREFIX, strlen(TG_CUSTOM_PREFIX)) != 0)
            refuse("%s%s is no op; name a program's own as in \"" TG_CUSTOM_PREFIX "%s\"", place,
                   key, key);
    }
}

static void read_processor(json_t *object, const char *where, tg_device_kind kind,
                           tg_processor *processor) {
    *processor = (tg_processor){.kind = kind};
    read_fields(object, where, kind == TG_DEVICE_CPU ? cpu_fields : gpu_fields, processor);
    if (processor->f64_product_rate == 0) processor->f64_product_rate = processor->product_rate / 2;
    read_name(object, where, processor->name);
    read_biases(json_object_get(object, "ops"), where, processor);
}

static void read_gpus(json_t *list, tg_hardware *hardware) {
    if (list && !json_is_array(list)) refuse("gpus must be a list");
    for (size_t g = 0; g < json_array_size(list) && tg_error() == TG_OK; g++) {
        char where[32];
        snprintf(where, sizeof where, "gpus[%zu].", g);
        tg_processor gpu;
        read_processor(json_array_get(list, g), where, TG_DEVICE_CUDA, &gpu);
        double count = 0;
        read_number(json_object_get(json_array_get(list, g), "count"), where, "count", &cards,
                    &count);
        if (hardware->gpu_count + count > TG_MAX_GPUS)
            refuse("the counts of gpus add up to more than %d", TG_MAX_GPUS);
        for (; count > 0 && tg_error() == TG_OK; count--)
            hardware->gpus[hardware->gpu_count++] = gpu;
    }
}

static int add_to_checksum(const char *text, size_t length, void *checksum) {
    *(uint64_t *)checksum = tg_fingerprint_bytes(*(uint64_t *)checksum, text, length);
    return 0;
}

static void read_machine(json_t *file, tg_hardware *hardware) {
    const char *format = json_string_value(json_object_get(file, "format"));
    if (!format || strcmp(format, FORMAT) != 0)
        refuse("this is no machine file: its \"format\" is not \"" FORMAT "\"");
    tg_check_version(file, "version", VERSION);
    *hardware = (tg_hardware){.noise = 0.1};
    if (json_dump_callback(file, add_to_checksum, &hardware->checksum, JSON_SORT_KEYS) != 0)
        tg_raise_out_of_memory();
    read_fields(file, "", machine_fields, hardware);
    read_name(file, "", hardware->name);
    read_processor(json_object_get(file, "cpu"), "cpu.", TG_DEVICE_CPU, &hardware->cpu);
    read_gpus(json_object_get(file, "gpus"), hardware);
    json_t *links = json_object_get(file, "links");
    if (links || hardware->gpu_count > 0) read_fields(links, "links.", link_fields, hardware);
    for (int g = 0; g < hardware->gpu_count && tg_error() == TG_OK; g++)
        hardware->gpus[g].pcie_switch = g / (int)hardware->gpus_per_switch;
}

static json_t *load(const char *machine) {
    for (size_t m = 0; m < TG_LENGTH(shipped); m++)
        if (strcmp(machine, shipped[m].name) == 0)
            return tg_parse_json(
                (tg_bytes){(const unsigned char *)shipped[m].text, strlen(shipped[m].text)});
    if (tg_file_exists(machine)) return tg_load_json(machine);
    tg_raise(TG_ERROR_ARGUMENT, "--machine %s is neither a shipped machine (%s) nor a file",
             machine, TG_SHIPPED_MACHINES);
    return NULL;
}

tg_status tg_read_changed_hardware(const char *machine, const char *const *changes, int count,
                                   tg_hardware *hardware) {
    json_t *file = load(machine);
    if (!file) return tg_error();
    /* The file is first read as it is, so that its own faults are not blamed on a change. */
    tg_scope scope = tg_scope_begin();
    read_machine(file, hardware);
    tg_status status = tg_scope_pass_in(scope, machine);
    for (int c = 0; c < count && status == TG_OK; c++) {
        scope = tg_scope_begin();
        tg_change_machine_file(file, changes[c]);
        status = tg_scope_pass_in(scope, changes[c]);
    }
    if (count > 0 && status == TG_OK) {
        scope = tg_scope_begin();
        read_machine(file, hardware);
        if (tg_scope_end(scope) != TG_OK) {
            char *cause = tg_text("%s", tg_error_message());
            status = tg_raise(TG_ERROR_ARGUMENT, "%s, as changed: %s", machine, cause ? cause : "");
            free(cause);
        }
    }
    json_decref(file);
    return status;
}

tg_status tg_read_hardware(const char *machine, tg_hardware *hardware) {
    return tg_read_changed_hardware(machine, NULL, 0, hardware);
}

bool tg_names_machine_field(const char *name) {
    const field *f = machine_fields;
    while (f->key && !(f->kind && strcmp(f->key, name) == 0)) f++;
    return f->key || strpbrk(name, ".[");
}

/* Rounded to three digits, since no measurement is repeatable to more. */
static json_t *written_number(double value, const quantity *kind) {
    value = fmin(fmax(value / kind->unit, kind->least), kind->most);
    if (kind->is_whole || value >= 100) return json_integer(llround(value));
    char digits[32];
    snprintf(digits, sizeof digits, "%.2e", value);
    return json_real(strtod(digits, NULL));
}

static json_t *with_fields(json_t *object, const field *fields, const void *base,
                           const char *source) {
    for (const field *f = fields; f->key; f++) {
        double value = f->kind ? *(const double *)((const char *)base + f->offset) : 0;
        if (!f->kind || (value == 0 && f->is_optional)) continue;
        json_t *number = written_number(value, f->kind);
        bool has_source = f->kind == &rate || f->kind == &delay;
        json_object_set_new(object, f->key,
                            has_source ? json_pack("[os]", number, source) : number);
    }
    return object;
}

static json_t *written_processor(const tg_processor *processor) {
    json_t *object = json_pack("{so}", "name", tg_json_text(processor->name));
    if (processor->kind == TG_DEVICE_CUDA)
        return with_fields(object, gpu_fields, processor, "estimate");
    with_fields(object, cpu_fields, processor, "measured");
    json_t *ops = json_object();
    for (const tg_op_bias *b = processor->biases; b < processor->biases + processor->bias_count;
         b++)
        json_object_set_new(ops, b->op, written_number(b->factor, &factor));
    json_object_set_new(object, "ops", ops);
    return object;
}

tg_status tg_write_hardware(const tg_hardware *hardware, const char *path) {
    json_t *file = json_pack("{ss si so}", "format", FORMAT, "version", VERSION, "name",
                             tg_json_text(hardware->name));
    with_fields(file, machine_fields, hardware, "measured");
    json_object_set_new(file, "cpu", written_processor(&hardware->cpu));
    json_t *gpus = json_array();
    for (int g = 0; g < hardware->gpu_count; g++) {
        const tg_processor *gpu = &hardware->gpus[g];
        int count = 1;
        for (; g + 1 < hardware->gpu_count && strcmp(gpu[count].name, gpu->name) == 0; g++) count++;
        json_t *written = written_processor(gpu);
        json_object_set_new(written, "count", json_integer(count));
        json_array_append_new(gpus, written);
    }
    if (hardware->gpu_count > 0) {
        json_object_set(file, "gpus", gpus);
        json_object_set_new(file, "links",
                            with_fields(json_object(), link_fields, hardware, "estimate"));
    }
    tg_status status = tg_save_json(path, file);
    json_decref(gpus);
    json_decref(file);
    return status;
}
