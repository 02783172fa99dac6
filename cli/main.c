/* The entry point of the tilegrad command: it picks the subcommand, starts the workers, and turns
 * any error into a message and an exit status. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/data_log.h"
#include "cli/outputs.h"
#include "cli/rank_timeout.h"
#include "cli/sweep/children.h"
#include "cli/sweep/command.h"
#include "io/support.h"
#include "train/job/stop.h"

typedef struct {
    const char *name;
    tg_command_id id;
    void (*run)(const tg_arguments *arguments);
    const char *summary;
} command;

static const command commands[] = {
    {"train", TG_COMMAND_TRAIN, tg_command_train,
     "Train a model, and save it in the run's folder."},
    {"eval", TG_COMMAND_EVAL, tg_command_eval,
     "Measure a model's loss, and its accuracy or perplexity, on a data set."},
    {"preview", TG_COMMAND_PREVIEW, tg_command_preview,
     "Show the first documents of the data as train would see them."},
    {"generate", TG_COMMAND_GENERATE, tg_command_generate,
     "Continue a prompt with a language model, or chat with it."},
    {"export", TG_COMMAND_EXPORT, tg_command_export,
     "Write the weights of a run or a checkpoint as a Hugging Face folder."},
    {"tokenize", TG_COMMAND_TOKENIZE, tg_command_tokenize,
     "Turn text into a token file, which later runs open at once."},
    {"plan", TG_COMMAND_PLAN, tg_command_plan,
     "Show the tasks, memory and predicted time of a step of train, without running it."},
    {"simulate", TG_COMMAND_SIMULATE, tg_command_simulate,
     "Time the steps of train on a simulated machine, without computing them."},
    {"report", TG_COMMAND_REPORT, tg_command_report,
     "Compare runs or two traces, or explain why the steps in a trace take as long as they do."},
    {"info", TG_COMMAND_INFO, tg_command_info,
     "Describe this build and the hardware that it finds."},
};

static void print_usage(FILE *stream) {
    fputs("Usage: tilegrad COMMAND [OPTION...]\n\n", stream);
    for (size_t i = 0; i < TG_LENGTH(commands); i++)
        fprintf(stream, "  %-10s%s\n", commands[i].name, commands[i].summary);
    fputs("\n'tilegrad COMMAND --help' lists a command's options.\n", stream);
}

typedef struct {
    const command *chosen;
    char name[32];
    tg_arguments arguments;
} invocation;

static int exit_status(const invocation *self) {
    tg_status status = tg_share_status(tg_error());
    if (status == TG_OK) return tg_command_stopped_early() ? TG_EXIT_STOPPED : 0;
    if (tg_this_rank() == 0) fprintf(stderr, "%s: %s\n", self->name, tg_error_message());
    if (tg_role_in_sweep() != TG_ROLE_NONE) return TG_EXIT_WITH_STATUS + (int)status;
    return status == TG_ERROR_ARGUMENT ? TG_EXIT_USAGE : TG_EXIT_FAILED;
}

static int carry_out(void *context) {
    const invocation *self = context;
    bool needs_workers = self->chosen->id != TG_COMMAND_REPORT;
    tg_init_options runtime = self->arguments.options.runtime;
    /* info, preview and tokenize have no work to share among ranks. They are also often typed into
     * a shell that srun started, where waiting for other ranks would hang. */
    runtime.alone |=
        self->chosen->id & (TG_COMMAND_INFO | TG_COMMAND_PREVIEW | TG_COMMAND_TOKENIZE);
    bool started =
        needs_workers &&
        tg_limit_waits_for_ranks(self->name, self->arguments.options.time_limit) == TG_OK &&
        tg_init(&runtime) == TG_OK;
    if (*tg_info(TG_INFO_FAILED_PATHS)) fprintf(stderr, "%s\n", tg_info(TG_INFO_FAILED_PATHS));
    if (tg_this_rank() > 0 && !freopen("/dev/null", "w", stdout))
        tg_raise(TG_ERROR_IO, "cannot open /dev/null");
    if (tg_error() == TG_OK) tg_share_status(tg_check_outputs(&self->arguments));
    if (tg_error() == TG_OK) self->chosen->run(&self->arguments);
    int status = exit_status(self);
    if (started) tg_shutdown();
    return status;
}

static int carry_out_program(void *context) {
    const invocation *self = context;
    const tg_arguments *arguments = &self->arguments;
    if (tg_check_outputs(arguments) != TG_OK) return -1;
    return tg_run_program(&(tg_program_options){.path = arguments->program,
                                                .arguments = arguments->program_arguments,
                                                .runtime = arguments->options.runtime,
                                                .only_plans = self->chosen->id == TG_COMMAND_PLAN,
                                                .only_checks = tg_role_in_sweep() == TG_ROLE_CHECK,
                                                .json = arguments->json,
                                                .dot = arguments->dot,
                                                .saved_placement = arguments->saved_placement});
}

static int run_command(const command *chosen, int argc, char **argv) {
    invocation self = {.chosen = chosen};
    snprintf(self.name, sizeof self.name, "tilegrad %s", chosen->name);
    char *word = argv[0];
    argv[0] = self.name;
    self.arguments = tg_parse_flags(chosen->id, chosen->summary, argc, argv);
    argv[0] = word;
    self.arguments.options.data.progressed = tg_log_tokenizing;

    if (self.arguments.machine_file) {
        if (tg_write_machine_file(self.arguments.machine_file, &self.arguments.options.runtime) ==
            TG_OK)
            printf("saved machine: %s\n", self.arguments.machine_file);
        return exit_status(&self);
    }
    if (self.arguments.sweep.count > 0) {
        tg_command_sweep(&self.arguments);
        return exit_status(&self);
    }
    const tg_simulation_options *simulation = &self.arguments.simulation;
    if (!simulation->machine) return carry_out(&self);
    if (tg_assume_machine(simulation, &self.arguments.options.runtime) != TG_OK)
        return exit_status(&self);
    int status =
        tg_simulate(argc, argv, self.arguments.program ? carry_out_program : carry_out, &self);
    return status < 0 ? exit_status(&self) : status;
}

static int dispatch(int argc, char **argv) {
    if (argc < 2) {
        print_usage(stderr);
        return TG_EXIT_USAGE;
    }
    const char *word = argv[1];
    for (size_t i = 0; i < TG_LENGTH(commands); i++)
        if (strcmp(commands[i].name, word) == 0)
            return run_command(&commands[i], argc - 1, argv + 1);
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0) {
        print_usage(stdout);
        return 0;
    }
    if (strcmp(word, "--version") == 0) {
        printf("tilegrad %s\n", tg_info(TG_INFO_VERSION));
        return 0;
    }
    fprintf(stderr, "tilegrad: '%s' is not a command; 'tilegrad --help' lists them\n", word);
    return TG_EXIT_USAGE;
}

/* Opens /dev/null in the place of any closed standard stream. The next file to be opened would
 * otherwise take that descriptor, and the log would be written into it. */
static void open_standard_streams(void) {
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDWR) != stream)
            _exit(TG_EXIT_FAILED);
}

static void prepare_process(void) {
    open_standard_streams();
    tg_hold_stop_signals(true);
}

/* Blocks the stop signals before the shared libraries are initialized, which from a shared file
 * system can take seconds. A signal in that time then waits for main's handler, and does not kill
 * the job. */
__attribute__((section(".preinit_array"),
               used)) static void (*const first_of_all)(void) = prepare_process;

int main(int argc, char **argv) {
    if (argc > 1 && strcmp(argv[1], "train") == 0) tg_catch_stop_signals();
    tg_hold_stop_signals(false);
    /* Writing past `ulimit -f` then gives an error that names the file, and does not kill the
     * process. */
    signal(SIGXFSZ, SIG_IGN);
    tg_exit_on_json_shortage();
    int status = dispatch(argc, argv);
    if (fflush(stdout) == 0 && !ferror(stdout)) return status;
    perror("tilegrad: cannot write the result");
    return TG_EXIT_FAILED;
}
