/* A run's own settings, for the flags that the command line leaves out. */
#ifndef TG_CLI_INHERITED_FLAGS_H
#define TG_CLI_INHERITED_FLAGS_H

#include "train/training.h"

/* Tells whether the command line has a flag, which is named without its dashes. */
typedef struct {
    bool (*has)(const void *context, const char *flag);
    const void *context;
} tg_given_flags;

/* For train: all that the run in --out chose, but for its hardware, time limit and trace. */
void tg_inherit_training_flags(tg_training_options *options, tg_given_flags given);

/* For eval: how the run or checkpoint in --model was validated. */
void tg_inherit_evaluation_flags(tg_training_options *options, tg_given_flags given);

#endif
