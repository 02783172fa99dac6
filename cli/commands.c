/* Each subcommand opens a training, makes one or two calls on it, and prints the result. generate
 * and preview have files of their own. */
#include "cli/commands.h"

#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/data_log.h"
#include "cli/progress.h"
#include "cli/runs/comparison.h"
#include "cli/sweep/children.h"
#include "io/support.h"
#include "train/export.h"
#include "train/job/stop.h"
#include "train/rehearsal.h"
#include "train/throughput.h"

static void *allocate_or_exit(size_t size) {
    void *memory = malloc(size);
    if (memory) return memory;
    fputs("tilegrad: no memory for JSON\n", stderr);
    _exit(TG_EXIT_FAILED);
}

void tg_exit_on_json_shortage(void) {
    json_set_alloc_funcs(allocate_or_exit, free);
}

static void print_evaluation(const char *prefix, const tg_evaluation *result) {
    if (result->tokens)
        printf("%sperplexity: %.3f (%" PRId64 " tokens, loss %.4f)\n", prefix, exp(result->loss),
               result->tokens, result->loss);
    else
        printf("%saccuracy: %.2f%% (%" PRId64 " samples, loss %.4f)\n", prefix,
               100 * result->accuracy, result->samples, result->loss);
}

/* The perplexity is capped, since JSON has no infinity. */
static void print_evaluation_json(const tg_evaluation *result) {
    printf("{\"loss\": %.9g, \"samples\": %" PRId64, result->loss, result->samples);
    if (result->tokens)
        printf(", \"tokens\": %" PRId64 ", \"perplexity\": %.9g}\n", result->tokens,
               fmin(exp(result->loss), 1e308));
    else
        printf(", \"accuracy\": %.9g}\n", result->accuracy);
}

static bool has_stopped_early;

bool tg_command_stopped_early(void) {
    return has_stopped_early;
}

static const tg_training *starting;

/* A folder that was made with no --out may hold tokens already, and only the log can name it. */
static void quit_while_starting(int signal) {
    bool has_own_folder = !starting->options.out && starting->lock.lease;
    const char *parts[] = {tg_signal_name(signal), ": stopping before the first step",
                           has_own_folder ? "; to go on, give --out " : "",
                           has_own_folder ? starting->folder : "", "\n"};
    for (size_t i = 0; i < TG_LENGTH(parts); i++)
        if (write(STDERR_FILENO, parts[i], strlen(parts[i])) < 0) break;
    _exit(TG_EXIT_STOPPED);
}

static const char *how_to_resume(const tg_training *training) {
    return training->options.out ? "the same command resumes" : "give that as --out to resume";
}

typedef struct {
    const tg_training *training;
    double began_at, first_share; /* of the source in hand; began_at is 0 between sources */
} tokenizing_watch;

/* Tokenizing may outlast the job, and keeps each part that is finished, so the job just ends.
 * Rank 0 ends it for all, since only it is told of the progress. Nothing stops the first second, so
 * that a short start-up ends in order. The time limit also waits for some progress, or a run with
 * a short limit would never advance. */
static void watch_tokenizing(void *context, double share, int64_t tokens) {
    static const double least_seconds = 1, least_share = 0.01, seconds_to_exit = 2;
    tokenizing_watch *self = context;
    tg_log_tokenizing(NULL, share, tokens);
    double now = tg_seconds_now();
    if (self->began_at == 0) *self = (tokenizing_watch){self->training, now, share};
    if (share >= 1) self->began_at = 0;
    if (share >= 1 || now < self->began_at + least_seconds || !self->training->folder) return;
    bool is_late = share >= self->first_share + least_share &&
                   now + seconds_to_exit >= tg_job_deadline(self->training->options.time_limit);
    if (!is_late && !tg_stop_signal()) return;
    fprintf(stderr, "%s%s: stopping before the first step; the tokens so far are kept in %s; %s\n",
            isatty(STDERR_FILENO) ? "\n" : "",
            tg_stop_signal() ? tg_signal_name(tg_stop_signal()) : "the time limit is near",
            self->training->folder, how_to_resume(self->training));
    _exit(TG_EXIT_STOPPED);
}

static void print_outcome(const tg_training *training, const tg_progress *progress) {
    int64_t steps = training->options.schedule.steps;
    if (training->outcome == TG_TRAINING_STOPPED) {
        fprintf(stderr, "stopped at step %" PRId64 " of %" PRId64 ", saved in %s; %s\n",
                training->saved_step, steps, training->folder, how_to_resume(training));
        return;
    }
    if (training->outcome == TG_TRAINING_WAS_FINISHED)
        printf("the run is finished already, at step %" PRId64 "; a larger --steps extends it\n",
               steps);
    if (!tg_model_lora(training->model.handle) || !tg_relies_on_base(&training->model))
        printf("saved model: %s/model\n", training->folder);
    if (tg_model_lora(training->model.handle))
        printf("saved adapter: %s/adapter\n", training->folder);
    if (progress->last_evaluation.samples > 0)
        print_evaluation(training->validation.files.is_test_set ? "test " : "validation ",
                         &progress->last_evaluation);
    else if (!isnan(progress->last_loss))
        printf("last loss: %.4f\n", progress->last_loss);
}

void tg_command_train(const tg_arguments *arguments) {
    tg_training training = {0};
    starting = &training;
    tg_progress progress;
    tg_observer observer = tg_progress_observer(&progress);
    /* Only a single process quits at once on a signal during start-up. If one of several ranks did,
     * the launcher would kill the others and report its own exit status. */
    if (tg_rank_count() == 1) tg_quit_on_stop_signal(quit_while_starting);
    tg_training_options options = arguments->options;
    options.data.progressed = watch_tokenizing;
    options.data.context = &(tokenizing_watch){.training = &training};
    if (tg_training_open(&options, &training) == TG_OK) tg_train(&training, &observer);
    tg_quit_on_stop_signal(NULL);
    starting = NULL;
    tg_progress_end_line(&progress);
    if (tg_error() == TG_OK && tg_this_rank() == 0) print_outcome(&training, &progress);
    has_stopped_early = training.outcome == TG_TRAINING_STOPPED;
    tg_training_free(&training);
}

void tg_command_eval(const tg_arguments *arguments) {
    tg_training training;
    tg_evaluation result;
    if (tg_training_open_for_evaluation(&arguments->options, &training) == TG_OK &&
        tg_evaluate(training.model.handle, &training.data,
                    (tg_evaluation_sizes){training.options.batch, training.options.batch}, NULL,
                    &result) == TG_OK &&
        tg_this_rank() == 0) {
        tg_describe_weights(training.options.model, &training.model);
        tg_describe_data("data", &training.data);
        if (arguments->json)
            print_evaluation_json(&result);
        else
            print_evaluation(training.data.files.is_test_set ? "test " : "", &result);
    }
    tg_training_free(&training);
}

void tg_command_export(const tg_arguments *arguments) {
    tg_opened_model model;
    if (tg_export_model(&arguments->options, arguments->export, &model) == TG_OK) {
        tg_describe_weights(arguments->options.model, &model);
        printf("saved model: %s\n", arguments->options.out);
    }
    tg_close_model(&model);
}

void tg_command_tokenize(const tg_arguments *arguments) {
    tg_training training;
    if (tg_training_open_for_tokenizing(&arguments->options, &training) == TG_OK &&
        tg_tokens_save(&training.data.tokens, training.data.vocabulary, training.options.out) ==
            TG_OK) {
        tg_log_data_files(&training.data);
        printf("saved %" PRId64 " tokens: %s\n", training.data.tokens.count, training.options.out);
    }
    tg_training_free(&training);
}

/* Synthetic data stands in for a transformer's, so its epochs say nothing of the run's length. */
static tg_workload workload_of(const tg_training *training, const tg_arguments *arguments,
                               const tg_rehearsal *rehearsal) {
    tg_throughput_basis basis = tg_throughput_basis_of(training);
    double samples = (double)training->options.batch;
    bool knows_length = arguments->options.schedule.steps > 0 || !training->data.synthetic;
    return (tg_workload){samples,
                         samples * basis.tokens,
                         samples * basis.model_flops,
                         basis.peak_flops,
                         knows_length ? training->options.schedule.steps : 0,
                         rehearsal};
}

void tg_command_plan(const tg_arguments *arguments) {
    tg_training training;
    bool is_open = tg_training_open_for_planning(&arguments->options, &training) == TG_OK;
    tg_rehearsal *rehearsal = is_open ? tg_rehearse_training(&training) : NULL;
    tg_prepared_plan *plan = rehearsal ? tg_training_plan(&training) : NULL;
    tg_workload workload = plan ? workload_of(&training, arguments, rehearsal) : (tg_workload){0};
    if (plan && arguments->saved_placement)
        tg_plan_save_placement(plan, arguments->saved_placement);
    if (plan && tg_error() == TG_OK && tg_this_rank() == 0)
        tg_report_plan(plan, &workload, arguments->json, arguments->dot, stdout);
    tg_rehearsal_free(rehearsal);
    tg_plan_free(plan);
    tg_training_free(&training);
}

void tg_command_simulate(const tg_arguments *arguments) {
    tg_training training;
    bool is_open = tg_training_open_for_simulation(&arguments->options, &training) == TG_OK;
    bool runs = is_open && tg_role_in_sweep() != TG_ROLE_CHECK;
    tg_rehearsal *rehearsal = runs ? tg_rehearse_training(&training) : NULL;
    bool fits = rehearsal && tg_rehearsal_check_memory(rehearsal) == TG_OK;
    tg_prepared_plan *plan = fits ? tg_training_plan(&training) : NULL;
    if (plan) {
        tg_workload workload = workload_of(&training, arguments, rehearsal);
        tg_training_simulate(&training, tg_simulation_has_step);
        tg_report_simulation(plan, &workload, arguments->json, stdout);
    }
    tg_rehearsal_free(rehearsal);
    tg_plan_free(plan);
    tg_training_free(&training);
}

void tg_command_report(const tg_arguments *arguments) {
    tg_report_options options = arguments->report;
    options.json = arguments->json;
    if (arguments->reports_on_runs)
        tg_report_on_runs(arguments->inputs, arguments->input_count, options.json, options.html);
    else
        tg_report(&options, stdout);
}

/* Further lines of the text are indented under its first. */
static void print_field(const char *name, const char *text) {
    do {
        int length = (int)strcspn(text, "\n");
        printf("%-17s%.*s\n", name, length, text);
        text += length + (text[length] == '\n');
        name = "";
    } while (*text);
}

void tg_command_info(const tg_arguments *arguments) {
    (void)arguments;
    print_field("version:", tg_info(TG_INFO_VERSION));
    print_field("build:", tg_info(TG_INFO_BUILD));
    print_field("CPU:", tg_info(TG_INFO_CPU));
    printf("%-17s%" PRId64 "\n", "cores in use:", tg_count(TG_COUNT_CPU_WORKERS));
    print_field("instruction set:", tg_info(TG_INFO_INSTRUCTION_SET));
    print_field("GPUs:", tg_info(TG_INFO_GPUS));
    if (*tg_info(TG_INFO_GPU_LIBRARIES))
        print_field("GPU libraries:", tg_info(TG_INFO_GPU_LIBRARIES));
    if (tg_count(TG_COUNT_GPU_WORKERS) > 0)
        print_field("fast paths:",
                    *tg_info(TG_INFO_FAST_PATHS) ? tg_info(TG_INFO_FAST_PATHS) : "none");
    print_field("scheduler:", tg_info(TG_INFO_SCHEDULER));
    print_field("schedulers:", tg_info(TG_INFO_SCHEDULERS));
}
