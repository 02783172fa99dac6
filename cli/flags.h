/* The flags of all commands. */
#ifndef TG_CLI_FLAGS_H
#define TG_CLI_FLAGS_H

#include <tilegrad/generate.h>

#include "scheduler/report/report.h"
#include "simulation/simulation.h"
#include "simulation/sweep/sweep.h"
#include "train/export.h"

enum { TG_EXIT_FAILED = 1, TG_EXIT_USAGE = 2, TG_EXIT_STOPPED = 75 };

typedef enum {
    TG_COMMAND_TRAIN = 1,
    TG_COMMAND_EVAL = 2,
    TG_COMMAND_INFO = 4,
    TG_COMMAND_REPORT = 8,
    TG_COMMAND_PLAN = 16,
    TG_COMMAND_GENERATE = 32,
    TG_COMMAND_TOKENIZE = 64,
    TG_COMMAND_SIMULATE = 128,
    TG_COMMAND_EXPORT = 256,
    TG_COMMAND_PREVIEW = 512
} tg_command_id;

typedef struct {
    const char *name;  /* in full, without its dashes */
    const char *value; /* NULL for a switch */
    bool is_from_config;
} tg_flag_use;

enum { TG_MOST_FLAG_USES = 256 };

typedef struct {
    int count;
    const char *axes[TG_MOST_SWEEPS]; /* the texts of --sweep */
    int jobs;                         /* 0: one for each core */
    const char *csv;
    /* All the flags of simulate in their order, from which a sweep makes its points' commands. */
    int use_count;
    tg_flag_use uses[TG_MOST_FLAG_USES];
} tg_sweep_options;

typedef struct {
    tg_training_options options;
    const char *prompt, *system_prompt;
    bool chats;
    int64_t previewed; /* how many documents */
    tg_sampling sampling;
    bool json;
    tg_report_options report;
    tg_export_options export;
    const char *dot;
    const char *saved_placement;
    tg_simulation_options simulation;
    tg_sweep_options sweep;
    const char *program, *program_arguments; /* for plan and simulate, in place of a training */
    const char *machine_file;                /* for info to write */
    const char *config;
    char **inputs; /* of report: traces, or the folders of runs */
    int input_count;
    bool reports_on_runs;
} tg_arguments;

/* argv[0] names the command in messages. Exits after --help, or with TG_EXIT_USAGE after a mistake.
 */
tg_arguments tg_parse_flags(tg_command_id command, const char *summary, int argc, char **argv);

bool tg_command_has_flag(tg_command_id command, const char *name, bool *is_switch);

#endif
