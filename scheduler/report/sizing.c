#include "scheduler/report/sizing.h"

#include "runtime/api/rehearsal.h"
#include "runtime/platform/this_machine.h"
#include "scheduler/report/document.h"
#include "scheduler/report/table.h"

#include <math.h>

enum { HEAD_INDENT = 16 };

/* In the order in which they are shown. */
static const struct {
    tg_memory_kind kind;
    const char *key, *words;
} kinds[TG_MEMORY_KINDS] = {{TG_MEMORY_WEIGHTS, "weights", "weights"},
                            {TG_MEMORY_GRADIENTS, "gradients", "gradients"},
                            {TG_MEMORY_OPTIMIZER_STATE, "optimizer_state", "optimizer state"},
                            {TG_MEMORY_ACTIVATIONS, "activations", "activations"},
                            {TG_MEMORY_WORKSPACE, "workspace", "workspace"},
                            {TG_MEMORY_SPARE, "spare", "spare"},
                            {TG_MEMORY_SAVING, "saving", "saving"}};

static json_t *describe_use(const tg_memory_use *use) {
    json_t *object = json_object();
    for (int k = 0; k < TG_MEMORY_KINDS; k++)
        json_object_set_new(object, kinds[k].key, json_integer(use->bytes[kinds[k].kind]));
    return object;
}

static json_t *list_kinds(const bool *is_listed) {
    json_t *list = json_array();
    for (int k = 0; k < TG_MEMORY_KINDS; k++)
        if (is_listed[kinds[k].kind]) json_array_append_new(list, json_string(kinds[k].key));
    return list;
}

static json_t *describe_strategy(const tg_plan *plan) {
    static const char *const checkpointing[] = {[TG_CHECKPOINTS_NOTHING] = "none",
                                                [TG_CHECKPOINTS_SELECTIVELY] = "selective",
                                                [TG_CHECKPOINTS_FULLY] = "full"};
    const tg_plan_outline *outline = &plan->outline;
    int stage = outline->is_sharded[TG_MEMORY_WEIGHTS] ? 3
                : outline->is_sharded[TG_MEMORY_GRADIENTS]
                    ? 2
                    : outline->is_sharded[TG_MEMORY_OPTIMIZER_STATE];
    return json_pack(
        "{si si sb si so sI ss so sf sf}", "data_parallel", outline->data_parallel,
        "tensor_parallel", outline->tensor_parallel, "task_parallel", plan->is_task_parallel,
        "zero_stage", stage, "sharded", list_kinds(outline->is_sharded), "gradient_accumulation",
        (json_int_t)tg_max64(plan->micro_batches, 1), "activation_checkpointing",
        checkpointing[outline->checkpointing], "offloaded", list_kinds(outline->is_offloaded),
        "updated_on_host", outline->updated_on_host, "passes_on_cores", outline->passes_on_cores);
}

static void add_speed(const tg_workload *workload, json_t *report) {
    double seconds = tg_number_at(report, "step_ms") / 1e3;
    if (!workload || !(seconds > 0)) return;
    tg_add_to(report, "samples_per_s", workload->samples / seconds);
    if (workload->tokens > 0) tg_add_to(report, "tokens_per_s", workload->tokens / seconds);
    if (workload->model_flops > 0) tg_add_to(report, "model_flops", workload->model_flops);
    if (workload->model_flops > 0 && workload->peak_flops > 0) {
        tg_add_to(report, "mfu", workload->model_flops / seconds / workload->peak_flops);
        tg_add_to(report, "data_sheet_gflops", workload->peak_flops / 1e9);
    }
    if (workload->steps == 0) return;
    json_object_set_new(report, "run_steps", json_integer(workload->steps));
    tg_add_to(report, "hours", (double)workload->steps * seconds / 3600);
}

void tg_add_sizing(const tg_planned_work *work, const tg_workload *workload, json_t *report) {
    const tg_plan *step = work->plans[work->count - 1];
    add_speed(workload, report);
    size_t d;
    json_t *device;
    json_array_foreach(json_object_get(report, "devices"), d, device) {
        json_object_set_new(device, "bytes_by_kind", describe_use(&step->outline.devices[d]));
    }
    tg_memory_use host = tg_host_use_of(work);
    if (workload && workload->rehearsal) {
        int64_t of_step = tg_total_bytes(&host) - host.bytes[TG_MEMORY_SAVING];
        host.bytes[TG_MEMORY_SAVING] = tg_max64(workload->rehearsal->host_peak - of_step, 0);
    }
    json_object_update_new(report, json_pack("{so sI sI so}", "strategy", describe_strategy(step),
                                             "host_peak_bytes", (json_int_t)tg_total_bytes(&host),
                                             "host_memory_bytes",
                                             (json_int_t)tg_this_machine()->host_memory,
                                             "host_bytes_by_kind", describe_use(&host)));
}

static void print_speed(const json_t *report, FILE *out) {
    if (!json_object_get(report, "samples_per_s")) return;
    bool has_tokens = json_object_get(report, "tokens_per_s");
    double rate = tg_number_at(report, has_tokens ? "tokens_per_s" : "samples_per_s");
    fprintf(out, "Throughput      %.*f %s/s", rate < 100 ? 2 : 0, rate,
            has_tokens ? "tokens" : "samples");
    if (json_object_get(report, "mfu"))
        fprintf(out, ", at an MFU of %.1f%% of %.4g TFLOP/s", 100 * tg_number_at(report, "mfu"),
                tg_number_at(report, "data_sheet_gflops") / 1e3);
    else if (has_tokens)
        fputs("; no MFU, since the data-sheet peak is not known", out);
    fputc('\n', out);
    if (!json_object_get(report, "hours")) return;
    double hours = tg_number_at(report, "hours"), steps = tg_number_at(report, "run_steps");
    fprintf(out, "Run             %.*f hours", hours < 100 ? 2 : 0, hours);
    if (hours < 0.1) fprintf(out, " (%s)", tg_format_ms(hours * 3600e3).text);
    fprintf(out, " for %.0f step%s, without starting, validating and saving\n", steps,
            steps == 1 ? "" : "s");
}

/* As in "weights, gradients and activations". */
static tg_short_text words_for_kinds(const json_t *list) {
    tg_short_text words = {""};
    size_t count = json_array_size(list), used = 0;
    for (size_t i = 0; i < count; i++) {
        int k = 0;
        while (strcmp(kinds[k].key, json_string_value(json_array_get(list, i))) != 0) k++;
        const char *separator = i == 0 ? "" : i + 1 < count ? ", " : " and ";
        used += (size_t)snprintf(words.text + used, sizeof words.text - used, "%s%s", separator,
                                 kinds[k].words);
    }
    return words;
}

/* Adds a clause to the sentence, which has room for all that print_strategy writes. */
#define ADD_CLAUSE(sentence, format, ...)                                                          \
    snprintf((sentence) + strlen(sentence), sizeof(sentence) - strlen(sentence), "%s" format,      \
             *(sentence) ? "; " : "", __VA_ARGS__)

static void print_strategy(const json_t *strategy, FILE *out) {
    char text[1024] = "";
    double data = tg_number_at(strategy, "data_parallel");
    double tensor = tg_number_at(strategy, "tensor_parallel");
    if (data > 1) ADD_CLAUSE(text, "%.0f-way data-parallel", data);
    if (tensor > 1) ADD_CLAUSE(text, "%.0f-way tensor-parallel", tensor);
    if (json_is_true(json_object_get(strategy, "task_parallel")))
        ADD_CLAUSE(text, "%s", "task-parallel: each op runs whole, on a worker chosen for it");
    if (!*text) ADD_CLAUSE(text, "%s", "no data or tensor parallelism");
    double on_cores = tg_number_at(strategy, "passes_on_cores");
    if (on_cores >= 0.005) ADD_CLAUSE(text, "the cores do %.0f%% of both passes", 100 * on_cores);
    if (tg_number_at(strategy, "zero_stage") > 0)
        ADD_CLAUSE(text, "ZeRO stage %.0f, with sharded %s", tg_number_at(strategy, "zero_stage"),
                   words_for_kinds(json_object_get(strategy, "sharded")).text);
    if (tg_number_at(strategy, "gradient_accumulation") > 1)
        ADD_CLAUSE(text, "gradient accumulation over %.0f micro-batches",
                   tg_number_at(strategy, "gradient_accumulation"));
    const char *checkpointing = tg_string_at(strategy, "activation_checkpointing");
    if (strcmp(checkpointing, "none") != 0)
        ADD_CLAUSE(text, "%s activation checkpointing", checkpointing);
    double on_host = tg_number_at(strategy, "updated_on_host");
    if (on_host > 0)
        ADD_CLAUSE(text, "the cores keep and update %.0f%% of the weights", fmax(100 * on_host, 1));
    const json_t *offloaded = json_object_get(strategy, "offloaded");
    if (json_array_size(offloaded) > 0)
        ADD_CLAUSE(text, "offload of %s", words_for_kinds(offloaded).text);
    tg_print_paragraph(out, HEAD_INDENT, "Strategy        %s", text);
}

void tg_print_sizing(const json_t *report, FILE *out) {
    print_speed(report, out);
    const json_t *strategy = json_object_get(report, "strategy");
    if (strategy) print_strategy(strategy, out);
}

static void add_row(json_t *rows, const char *name, const json_t *use, double limit) {
    json_t *row = json_deep_copy(use);
    for (int k = 0; k < TG_MEMORY_KINDS; k++)
        tg_add_to(row, "peak", tg_number_at(use, kinds[k].key));
    tg_add_to(row, "limit", limit);
    json_object_set_new(row, "name", json_string(name));
    if (tg_number_at(row, "peak") > 0) json_array_append(rows, row);
    json_decref(row);
}

/* The cores get no row of their own, since their memory is the host's. */
void tg_print_memory_by_kind(const json_t *report, FILE *out) {
    tg_column columns[TG_MEMORY_KINDS + 4] = {{"name", "memory", TG_CELL_TEXT}};
    for (int k = 0; k < TG_MEMORY_KINDS; k++) {
        bool is_state = kinds[k].kind == TG_MEMORY_OPTIMIZER_STATE;
        columns[1 + k] =
            (tg_column){kinds[k].key, is_state ? "state" : kinds[k].words, TG_CELL_BYTES};
    }
    columns[1 + TG_MEMORY_KINDS] = (tg_column){"peak", "peak", TG_CELL_BYTES};
    columns[2 + TG_MEMORY_KINDS] = (tg_column){"limit", "limit", TG_CELL_BYTES};
    json_t *rows = json_array();
    size_t d;
    const json_t *device;
    json_array_foreach(json_object_get(report, "devices"), d, device) {
        if (tg_this_machine()->devices[d].kind != TG_DEVICE_CPU)
            add_row(rows, tg_string_at(device, "name"), json_object_get(device, "bytes_by_kind"),
                    tg_number_at(device, "memory_bytes"));
    }
    add_row(rows, "host", json_object_get(report, "host_bytes_by_kind"),
            tg_number_at(report, "host_memory_bytes"));
    tg_print_table(out, "Planned memory", columns, rows, SIZE_MAX);
    json_decref(rows);
}
