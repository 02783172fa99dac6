/* A job: a model, its data and what to do with them. Nothing in train/ prints. Several ranks make
 * the same calls, and only rank 0 changes the run's folder, but for the parts of a checkpoint. */
#ifndef TG_TRAIN_TRAINING_H
#define TG_TRAIN_TRAINING_H

#include <tilegrad/optim.h>
#include <tilegrad/plan.h>
#include <tilegrad/ranks.h>
#include <tilegrad/runtime.h>

#include "io/lock.h"
#include "train/data/batches.h"
#include "train/run/metrics.h"

typedef struct {
    int64_t first, last;
} tg_step_range;

/* Besides a number, these name one of a run's checkpoints. */
enum { TG_LAST_STEP = -1, TG_BEST_STEP = -2 };

/* A NULL data, a count of 0 and a negative rate or clip leave the choice to the kind of model. */
typedef struct {
    const char *model, *data;
    tg_model_changes changes;
    int64_t model_step;     /* of the run that `model` names; 0: its newest */
    int64_t resume_step;    /* of the run in `out`; 0: its newest, with no change of the rate */
    const char *validation; /* NULL: the data's test set, if it has one */
    const char *out;        /* NULL: a new folder under runs/ */
    int64_t epochs;         /* counts unless schedule.steps is set */
    int64_t batch, seq;
    int64_t seed;
    bool shuffle;
    int64_t evaluate_every;   /* 0: only at the end */
    int64_t checkpoint_every; /* in steps; 0: only on stopping and at the end; negative: by time */
    int64_t keep;             /* 0: all */
    int64_t time_limit;       /* in seconds; 0: Slurm's; negative: none */
    tg_optimizer_options optimizer;
    tg_schedule schedule; /* its lr is the optimizer's */
    const char *trace;
    tg_step_range traced_steps;
    tg_init_options runtime;
} tg_training_options;

tg_training_options tg_training_defaults(void);

/* The command line's names, by the enums' values. Each list ends with NULL. */
extern const char *const tg_optimizer_names[], *const tg_schedule_names[];

typedef enum {
    TG_TRAINING_FINISHED,
    TG_TRAINING_WAS_FINISHED,
    TG_TRAINING_STOPPED
} tg_training_outcome;

typedef struct {
    tg_training_options options; /* with every choice made, and the count of steps worked out */
    tg_model model;
    tg_dataset data, validation;
    tg_batches batches;
    char *folder;
    tg_lock lock;
    int64_t saved_step; /* of the checkpoint that training started from, and later of its last */
    tg_training_outcome outcome;
    bool needs_only_shapes; /* so the samples are not read to check them */
} tg_training;

/* All need tg_init, and check all input without writing anything. Free the job after an error too.
 */
tg_status tg_training_open(const tg_training_options *options, tg_training *training);
tg_status tg_training_open_for_planning(const tg_training_options *options, tg_training *training);
tg_status tg_training_open_for_simulation(const tg_training_options *options,
                                          tg_training *training);
tg_status tg_training_open_for_evaluation(const tg_training_options *options,
                                          tg_training *training);
tg_status tg_training_open_for_generation(const tg_training_options *options,
                                          tg_training *training);
tg_status tg_training_open_for_tokenizing(const tg_training_options *options,
                                          tg_training *training);
void tg_training_free(tg_training *training);

/* How training tells of its progress. */
typedef struct {
    void *context;
    void (*started)(void *context, const tg_training *training);
    void (*stepped)(void *context, const tg_step_metrics *step);
    void (*evaluated)(void *context, int64_t step, const tg_evaluation *result);
    void (*remarked)(void *context, const char *line); /* on resuming and stopping */
} tg_observer;

/* Makes the run's folder or resumes the run in it, trains, saves the model and evaluates it. If it
 * must stop first, it saves a checkpoint. */
tg_status tg_train(tg_training *training, const tg_observer *observer);

/* Submits steps and waits for them as training does, while `has_step` says so, but keeps no result.
 */
tg_status tg_training_simulate(tg_training *training, bool (*has_step)(int64_t step));

/* The plan that training would repeat, or NULL. The caller frees it. */
tg_prepared_plan *tg_training_plan(tg_training *training);

#endif
