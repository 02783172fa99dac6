/* A training (tg_training) is what one command works with: its options, a model, and data that fits
 * the model. `train` takes it through the loop in loop.c. The other commands open only as much of
 * it as they need.
 *
 * Two other words have one meaning each here. A run is all the steps that go into one folder,
 * --out. A job is one start of the command, by Slurm or a shell. Each job opens a training, and a
 * run takes several jobs if it is stopped and resumed.
 *
 *     data/   finds and reads the data, and cuts it into batches
 *     run/    keeps the run's folder: run.json, metrics, checkpoints, and resuming from them
 *     job/    decides when this job must save or stop: signals and the time limit
 *
 * Nothing in train/ prints; it tells a tg_observer. With several ranks, all make the same calls.
 * Only rank 0 changes the run's folder, except that each rank writes its own part of a
 * checkpoint. */
#ifndef TG_TRAIN_TRAINING_H
#define TG_TRAIN_TRAINING_H

#include <tilegrad/optim.h>
#include <tilegrad/plan.h>
#include <tilegrad/ranks.h>
#include <tilegrad/runtime.h>

#include "io/lock.h"
#include "train/data/batches.h"
#include "train/run/metrics.h"

/* Steps count from 1, and both ends are included. */
typedef struct {
    int64_t first, last;
} tg_step_range;

/* Where an option takes a step's number, these pick a run's newest or best checkpoint instead. */
enum { TG_LAST_STEP = -1, TG_BEST_STEP = -2 };

/* The command's flags. Some defaults differ between classifiers and language models, and are chosen
 * once the model is open: leave `data` with no sources, `epochs`, `batch` and `seq` 0, and the
 * learning rate and the clip negative. */
typedef struct {
    const char *model;
    tg_data_options data;
    tg_model_changes changes;
    int64_t model_step;  /* --step: a checkpoint of the run in `model`; 0: the newest */
    int64_t resume_step; /* --resume-from; 0: the newest, and the tuning options may not change */
    const char *validation; /* NULL: the data's test set, if it has one */
    const char *out;        /* NULL: a new folder under runs/ */
    int64_t epochs;         /* ignored if schedule.steps is set */
    int64_t batch, seq;
    int64_t seed;
    bool shuffle;
    int64_t evaluate_every;   /* 0: only at the end */
    int64_t checkpoint_every; /* in steps; 0: only on stopping and at the end; negative: by time */
    int64_t keep;             /* how many checkpoints; 0: all */
    int64_t time_limit;       /* in seconds; 0: Slurm's; negative: none */
    tg_optimizer_options optimizer;
    tg_schedule schedule; /* its lr is the optimizer's */
    double warmup_share;  /* of the run's steps; it sets schedule.warmup if that is 0 */
    const char *trace;
    tg_step_range traced_steps;
    tg_init_options runtime;
} tg_training_options;

tg_training_options tg_training_defaults(void);

/* That share of the steps, rounded up. */
int64_t tg_share_of_steps(double share, int64_t steps);

/* The names that --optimizer, --schedule, --train-on and --too-long take, indexed by the enums.
 * Each list ends with NULL. */
extern const char *const tg_optimizer_names[],
    *const tg_schedule_names[], *const tg_trained_part_names[], *const tg_long_example_names[];

/* How tg_train ended: it finished the run, found it finished, or saved and stopped early. */
typedef enum {
    TG_TRAINING_FINISHED,
    TG_TRAINING_WAS_FINISHED,
    TG_TRAINING_STOPPED
} tg_training_outcome;

typedef struct {
    /* With all defaults filled in, and the count of steps worked out. */
    tg_training_options options;
    tg_opened_model model;
    tg_dataset data, validation;
    tg_batches batches;
    int64_t evaluation_rows; /* how many samples train evaluates at a time */
    char *folder;
    int new_folders; /* how many this job has made for `folder`: that one, and any above it */
    tg_lock lock;
    json_t *earlier_tokens; /* its keys are the entries that this job found in the run's cache */
    /* The step of the checkpoint that was loaded, and later of the last one waited for. */
    int64_t saved_step;
    tg_training_outcome outcome;
    bool needs_only_shapes; /* for plan and simulate, which skip the check of the samples' values */
} tg_training;

/* One for each command: train, plan, simulate, eval, generate, preview and tokenize. Each opens the
 * model and any data, and checks them, but writes no result. They need tg_init. Free the training
 * after an error too.
 *
 * Only those for train and eval read the model's weights. They first refuse a job that does not fit
 * in memory (train/rehearsal.h). */
tg_status tg_training_open(const tg_training_options *options, tg_training *training);
tg_status tg_training_open_for_planning(const tg_training_options *options, tg_training *training);
tg_status tg_training_open_for_simulation(const tg_training_options *options,
                                          tg_training *training);
tg_status tg_training_open_for_evaluation(const tg_training_options *options,
                                          tg_training *training);
tg_status tg_training_open_for_generation(const tg_training_options *options,
                                          tg_training *training);
tg_status tg_training_open_for_preview(const tg_training_options *options, tg_training *training);
tg_status tg_training_open_for_tokenizing(const tg_training_options *options,
                                          tg_training *training);
void tg_training_free(tg_training *training);

/* Whether the job starts from weights that --model has saved. A run that is its own model does not,
 * since its checkpoint has them too. */
bool tg_training_reads_weights(const tg_training *training);

/* Reads those weights, if there are any, into the model that was opened without them. A run that is
 * its own model reads the frozen weights that its checkpoints leave out. */
tg_status tg_training_read_weights(tg_training *training);

/* That last part alone, for any model of the training's config. */
tg_status tg_read_base_of_own_run(const tg_training *training, tg_model *model);

/* Gives a model whose saved weights were left unread others that also come from the host. */
tg_status tg_stand_in_for_saved_weights(const tg_opened_model *model);

/* The callbacks through which tg_train reports progress. cli/progress.c prints them. */
typedef struct {
    void *context;
    void (*started)(void *context, const tg_training *training);
    void (*stepped)(void *context, const tg_step_metrics *step);
    void (*evaluated)(void *context, int64_t step, const tg_evaluation *result);
    /* A line for the log, from rank 0; may be NULL. */
    void (*remarked)(void *context, const char *line);
} tg_observer;

/* Makes the run's folder or resumes the run in it, trains, evaluates, and saves the model. If the
 * job must stop first, it saves a checkpoint. `outcome` tells which happened. */
tg_status tg_train(tg_training *training, const tg_observer *observer);

/* Submits steps and waits for them as tg_train does, for as long as `has_step` returns true. It
 * writes no metrics and no checkpoints. */
tg_status tg_training_simulate(tg_training *training, bool (*has_step)(int64_t step));

/* The plan of one step, which tg_train would replay. The caller frees it; NULL on an error. */
tg_prepared_plan *tg_training_plan(tg_training *training);

#endif
