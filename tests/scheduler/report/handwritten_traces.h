/* Builds a trace by hand, with times in milliseconds, and looks into the reports on it. Such a
 * trace is called a paper, since its figures can be worked out on paper. */
#ifndef TG_TESTS_SCHEDULER_REPORT_HANDWRITTEN_TRACES_H
#define TG_TESTS_SCHEDULER_REPORT_HANDWRITTEN_TRACES_H

#include "tests/support/command.h"

/* Starts a new trace. The CPU's workers come first, and then one for each GPU. */
void begin_paper(int cpus, int gpus);

/* Gives the CPU and each GPU a class, as in "0, 1, 1". */
void set_classes(const char *classes);

/* Gives the trace the set-up of a program that has these options, a JSON object. */
void set_options(const char *options);

typedef struct {
    const char *name;
    int worker;
    double start, end;
    double submit;
    const char *after, *after_reuse; /* ids, as in "0, 2" */
    int step;
    bool is_carried;
    double flops;
    const char *class_us; /* its predicted time on each class, as in "20, 1" */
} paper_task;

/* Tasks get their ids in the order in which they are added, from 0. */
void add_task(paper_task task);
#define TASK(...) add_task((paper_task){.name = __VA_ARGS__})

void add_transfer(const char *from, const char *to, double start, double end, double bytes);
void add_allocation(const char *memory, int worker, double start, double end);
void add_activity(const char *name, double start, double end);

/* The trace so far, for a test to spoil. */
json_t *paper(void);
void save_paper(const char *path);

/* What the command prints with --json. It lasts until the next call. */
json_t *run_for_json(const char *arguments);

/* Saves the trace, and reports on it. */
json_t *report_on_paper(void);

/* A path of keys and indices, as in "workers.0.busy_ms". Each fails if there is no such value. */
json_t *value_in(json_t *document, const char *path);
double number_in(json_t *document, const char *path);
const char *text_in(json_t *document, const char *path);

/* The object of a list that has this "name". */
json_t *named_in(json_t *document, const char *path, const char *name);

/* The workers' times, and the losses with the mean busy time, must each add up to the step. */
void assert_times_add_up(json_t *report);

#endif
