/* A check raises its error and goes on, so the first error is the one that is reported. */
#include "cli/flags/checks.h"

#include <string.h>

#include "cli/inherited_flags.h"
#include "io/support.h"

enum { MOST_MEASURED_STEPS = 1000 };

static bool was_given(const void *context, const char *name) {
    const tg_flag_parser *self = context;
    for (size_t i = 0; i < tg_flag_count; i++)
        if (self->given[i] && strcmp(tg_flags[i].name, name) == 0) return true;
    return false;
}

/* A program brings its own work, so a flag that describes a training would be ignored. */
static void check_flags_of_program(const tg_flag_parser *self) {
    if (!self->arguments.program) {
        if (self->arguments.program_arguments) refuse("--args needs --program FILE");
        return;
    }
    if (!self->arguments.simulation.machine)
        refuse("--program needs --machine: a file, or one of " TG_SHIPPED_MACHINES);
    for (size_t i = 0; i < tg_flag_count; i++) {
        size_t at = tg_flags[i].offset;
        bool trains = at - offsetof(tg_arguments, options) < sizeof(tg_training_options) &&
                      at - OPTION(runtime) >= sizeof(tg_init_options) && at != OPTION(trace) &&
                      at != OPTION(seed);
        if (self->given[i] && (trains || at == offsetof(tg_arguments, simulation.steps)))
            refuse("--%s is for a training; a --program decides its own work", tg_flags[i].name);
    }
}

/* Returns whether this is a sweep. Its other flags are then reconciled by each of its points, since
 * they may need one that is swept. */
static bool reconcile_sweep(const tg_flag_parser *self) {
    static const char *const only_for_sweeps[] = {"jobs", "csv", "html"};
    bool is_sweep = self->arguments.sweep.count > 0;
    for (size_t f = 0; f < TG_LENGTH(only_for_sweeps); f++)
        if (!is_sweep && was_given(self, only_for_sweeps[f]))
            refuse("--%s needs a --sweep; 'tilegrad report' shows the --trace of one simulation",
                   only_for_sweeps[f]);
    if (is_sweep && was_given(self, "trace"))
        refuse("--trace is for one simulation; give a point's values as flags and with --set");
    return is_sweep;
}

static void check_data_flags(const tg_flag_parser *self) {
    const tg_training_options *options = &self->arguments.options;
    int sources = 0;
    while (options->data.sources[sources]) sources++;
    if (options->data.mix.count > 0 && options->data.mix.count != sources)
        refuse("%s has %d weights, but there are %d different --data; give one for each",
               was_given(self, "mix") ? "--mix" : "the run's --mix", options->data.mix.count,
               sources);
    if (options->data.held_out > 0 && options->validation) {
        if (was_given(self, "val") && was_given(self, "hold-out"))
            refuse("give --val or --hold-out, not both");
        else
            refuse("the run in %s has %s; a change between --val and --hold-out changes what is "
                   "trained on, and needs another --out",
                   options->out, was_given(self, "val") ? "--hold-out" : "--val");
    }
    if (self->command == TG_COMMAND_PREVIEW && sources == 0) refuse("--data is needed");
    if (self->arguments.system_prompt && !self->arguments.chats) refuse("--system needs --chat");
}

static void check_lora_flags(const tg_flag_parser *self) {
    static const char *const details[] = {"lora-alpha", "lora-dropout", "lora-targets"};
    const tg_lora_options *lora = &self->arguments.options.changes.lora;
    for (size_t i = 0; i < TG_LENGTH(details); i++)
        if (lora->rank == 0 && was_given(self, details[i]))
            refuse("--%s needs --lora RANK", details[i]);
    if (was_given(self, "lora-alpha") && lora->alpha == 0)
        refuse("--lora-alpha must be above 0, or the adapters would have no effect");
}

/* Folders are runs, and files are traces. */
static void sort_inputs_of_report(tg_flag_parser *self) {
    static const char *const only_for_traces[] = {"csv", "paje", "peak-gflops"};
    tg_arguments *arguments = &self->arguments;
    const char *file = NULL;
    for (int i = 0; i < arguments->input_count; i++) {
        if (tg_is_folder(arguments->inputs[i]))
            arguments->reports_on_runs = true;
        else if (tg_file_exists(arguments->inputs[i]))
            file = arguments->inputs[i];
    }
    if (arguments->reports_on_runs) {
        if (file) refuse("%s is a file; give runs' folders or traces, not both", file);
        for (size_t f = 0; f < TG_LENGTH(only_for_traces); f++)
            if (was_given(self, only_for_traces[f]))
                refuse("--%s is for a trace, not for a run's folder", only_for_traces[f]);
    } else if (arguments->input_count == 0) {
        refuse("a trace is needed, or the folders of runs; 'tilegrad train --trace FILE' writes a "
               "trace");
    } else if (arguments->input_count > 2) {
        refuse("give one trace, or two to compare, not more; or the folders of runs");
    } else {
        arguments->report.trace = arguments->inputs[0];
        if (arguments->input_count == 2) arguments->report.other_trace = arguments->inputs[1];
    }
}

static void reconcile(tg_flag_parser *self) {
    tg_training_options *options = &self->arguments.options;
    tg_optimizer_options *optimizer = &options->optimizer;
    bool is_sgd = optimizer->kind == TG_SGD;
    if (self->command &
            (TG_COMMAND_EVAL | TG_COMMAND_GENERATE | TG_COMMAND_TOKENIZE | TG_COMMAND_EXPORT) &&
        !was_given(self, "model"))
        refuse("--model is needed: the folder of a model, a run or a checkpoint");
    if (self->command == TG_COMMAND_EXPORT && !options->out) refuse("--out DIR is needed");
    if (options->resume_step && !options->out)
        refuse("--resume-from needs the run's folder as --out");
    if (self->command == TG_COMMAND_TOKENIZE && !(options->data.sources[0] && options->out))
        refuse("--data TEXT and --out FILE.npy are needed");
    check_flags_of_program(self);
    tg_simulation_options *simulation = &self->arguments.simulation;
    if (!simulation->machine &&
        (self->command == TG_COMMAND_SIMULATE || simulation->gpu_ids || simulation->change_count))
        refuse("--machine is needed: a file, or one of " TG_SHIPPED_MACHINES);
    if (self->command == TG_COMMAND_SIMULATE && was_given(self, "trace-steps"))
        refuse("a simulation traces the steps that it measures; give --measure");
    if (simulation->steps > MOST_MEASURED_STEPS)
        refuse("--measure is at most %d", MOST_MEASURED_STEPS);
    simulation->seed = (uint64_t)options->seed;
    simulation->trace = options->trace;
    if (was_given(self, "steps") && was_given(self, "epochs"))
        refuse("give --steps or --epochs, not both");
    if (was_given(self, "trace-steps") && !options->trace)
        refuse("--trace-steps needs --trace FILE");
    if (!is_sgd && optimizer->momentum > 0) refuse("--momentum needs --optimizer sgd");
    if (optimizer->nesterov && optimizer->momentum == 0)
        refuse("--nesterov needs --optimizer sgd and a --momentum");
    if (is_sgd && (was_given(self, "beta1") || was_given(self, "beta2")))
        refuse("--beta1 and --beta2 are not for --optimizer sgd, which takes --momentum");
    if (!was_given(self, "weight-decay"))
        optimizer->weight_decay = tg_optimizer_defaults(optimizer->kind, 0).weight_decay;
    if (tg_error() != TG_OK) return;
    tg_given_flags given = {was_given, self};
    if (self->command == TG_COMMAND_TRAIN) tg_inherit_training_flags(options, given);
    if (self->command == TG_COMMAND_EVAL) tg_inherit_evaluation_flags(options, given);
    if (self->command == TG_COMMAND_PREVIEW) tg_inherit_training_flags(options, given);
    check_lora_flags(self);
    check_data_flags(self);
    self->arguments.export.has_dtype = was_given(self, "dtype");
}

void tg_reconcile_flags(tg_flag_parser *parser) {
    if (parser->command == TG_COMMAND_REPORT)
        sort_inputs_of_report(parser);
    else if (parser->command != TG_COMMAND_SIMULATE || !reconcile_sweep(parser))
        reconcile(parser);
}
