/* What the command line needs to plan and simulate steps on a machine that a file describes. */
#ifndef TG_SIMULATION_SIMULATION_H
#define TG_SIMULATION_SIMULATION_H

#include "scheduler/report/report.h"

#include <stdio.h>
#include <tilegrad/runtime.h>

#define TG_SHIPPED_MACHINES "8xh100, 4xa100-pcie, mixed, workstation, 64-cores"

enum { TG_MOST_MACHINE_CHANGES = 64 };

typedef struct {
    const char *machine; /* a shipped one's name, or a file's path */
    uint32_t gpu_ids;    /* a bit for each of its GPUs that may be used; 0 is all */
    int64_t steps;       /* to measure, after those that warm up */
    uint64_t seed;       /* of the noise */
    const char *trace;   /* NULL, or the path of one to write */
    int change_count;
    const char *changes[TG_MOST_MACHINE_CHANGES]; /* to the machine, as in "cpu.cores=8" */
} tg_simulation_options;

/* Whether a name is meant as a field of a machine's file: any path, or a number at its top. */
bool tg_names_machine_field(const char *name);

/* Reads the machine for tg_simulate, and chooses its workers. */
tg_status tg_assume_machine(const tg_simulation_options *options, const tg_init_options *runtime);

/* Calls `program` on the assumed machine, in simulated time, and returns what it returns, or -1
 * after raising an error. That takes StarPU's SimGrid build, which only tilegrad-simulate is linked
 * with. So in the ordinary command this replaces the process by that program, with the arguments
 * `argv`, of which the first is the subcommand's name. */
int tg_simulate(int argc, char **argv, int (*program)(void *context), void *context);

/* `program` calls this before each step, counting from 1, and stops when it gives false. */
bool tg_simulation_has_step(int64_t step);

/* `program` calls this once it has submitted its steps, to print the result. `prepared` is the
 * step's plan, and adds what the first step needs on the host. It and `workload` may be NULL. */
tg_status tg_report_simulation(const tg_prepared_plan *prepared, const tg_workload *workload,
                               bool json, FILE *out);

/* A user's program, for `program` to run in place of a training; see docs/any-graph.md. */
typedef struct {
    const char *path;      /* of a shared object with a `main` */
    const char *arguments; /* NULL, or words with blanks between them */
    tg_init_options runtime;
    bool only_plans;  /* report on its longest plan, and not on its steps */
    bool only_checks; /* load it, and start and stop the workers, but do not run it */
    bool json;
    const char *dot;
    const char *saved_placement;
} tg_program_options;

/* Runs it and prints the report. Returns its exit status, or -1 after raising an error. */
int tg_run_program(const tg_program_options *options);

/* Measures the machine at hand, and writes its file. It starts and stops the workers itself. */
tg_status tg_write_machine_file(const char *path, const tg_init_options *runtime);

#endif
