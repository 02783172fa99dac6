/* The three checks of an output's path: against the inputs, the run's folder, and the file that is
 * there now. */
#include "cli/outputs.h"

#include <stdlib.h>
#include <string.h>

#include "io/paths.h"
#include "io/support.h"
#include "scheduler/trace/output_files.h"
#include "train/run/folder.h"

typedef struct {
    const char *flag, *path;
    tg_output_kind kind;
} output;

static void check_is_not(const char *input, const output *result) {
    if (input && tg_is_same_file(input, result->path))
        tg_raise(TG_ERROR_ARGUMENT, "%s %s would replace the input %s; name a new file",
                 result->flag, result->path, input);
}

static void check_is_no_input(const tg_arguments *arguments, const output *result) {
    const tg_training_options *options = &arguments->options;
    const char *inputs[] = {options->validation,
                            options->model,
                            arguments->simulation.machine,
                            arguments->report.trace,
                            arguments->report.other_trace,
                            options->runtime.placement,
                            arguments->program,
                            arguments->config};
    for (size_t i = 0; i < TG_LENGTH(inputs); i++) check_is_not(inputs[i], result);
    for (const char *const *source = options->data.sources; *source; source++)
        check_is_not(*source, result);
}

/* A run's own files are protected by name. They may not exist yet, or be empty, so the check of an
 * existing file's content would let them pass. */
static void check_spares_run(const char *run, const output *result) {
    static const char *const own[] = {"run.json", "metrics.jsonl", TG_LOCK_FILE,  "checkpoints",
                                      "model",    "adapter",       TG_TOKEN_CACHE};
    for (size_t i = 0; i < TG_LENGTH(own); i++) {
        char *path = tg_text("%s/%s", run, own[i]);
        if (path && tg_is_within(result->path, path))
            tg_raise(TG_ERROR_IO, "%s %s would write into the run's own %s; give it another name",
                     result->flag, result->path, own[i]);
        free(path);
    }
    if (tg_is_event_file_name(basename(result->path)) && tg_is_within(result->path, run))
        tg_raise(TG_ERROR_IO,
                 "%s %s has the name of the run's files for TensorBoard; give it another",
                 result->flag, result->path);
}

tg_status tg_check_outputs(const tg_arguments *arguments) {
    tg_output_kind page = arguments->sweep.count > 0   ? TG_OUTPUT_SWEEP_PAGE
                          : arguments->reports_on_runs ? TG_OUTPUT_RUNS_PAGE
                                                       : TG_OUTPUT_PAGE;
    const output outputs[] = {{"--trace", arguments->options.trace, TG_OUTPUT_TRACE},
                              {"--html", arguments->report.html, page},
                              {"--csv", arguments->sweep.csv, TG_OUTPUT_SWEEP_TABLE},
                              {"--paje", arguments->report.paje, TG_OUTPUT_PAJE},
                              {"--dot", arguments->dot, TG_OUTPUT_GRAPH},
                              {"--save", arguments->saved_placement, TG_OUTPUT_PLACEMENT}};
    tg_scope scope = tg_scope_begin();
    for (const output *next = outputs; next < outputs + TG_LENGTH(outputs); next++) {
        if (!next->path || tg_this_rank() > 0) continue;
        check_is_no_input(arguments, next);
        if (arguments->options.out) check_spares_run(arguments->options.out, next);
        for (int i = 0; arguments->reports_on_runs && i < arguments->input_count; i++)
            check_spares_run(arguments->inputs[i], next);
        tg_check_output(next->path, next->kind);
    }
    return tg_scope_pass(scope);
}
