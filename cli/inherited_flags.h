/* Flags that the command line leaves out take their values from the run that it names, so that
 * `train --out RUN` is enough to resume. */
#ifndef TG_CLI_INHERITED_FLAGS_H
#define TG_CLI_INHERITED_FLAGS_H

#include "train/training.h"

/* Tells whether the command line has a flag, which is named without its dashes. */
typedef struct {
    bool (*has)(const void *context, const char *flag);
    const void *context;
} tg_given_flags;

/* For train: every option of the run in --out, except for the hardware, the time limit and the
 * trace, which are each job's own. */
void tg_inherit_training_flags(tg_training_options *options, tg_given_flags given);

/* For eval: the data, batch size, sequence length, seed and type with which the run or checkpoint
 * in --model was validated. */
void tg_inherit_evaluation_flags(tg_training_options *options, tg_given_flags given);

#endif
