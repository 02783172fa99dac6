/* Each point of a sweep is a process of its own, since SimGrid starts only once in a process, and
 * so that a policy that crashes costs one point. This file runs several of them side by side. */
#ifndef TG_CLI_SWEEP_CHILDREN_H
#define TG_CLI_SWEEP_CHILDREN_H

#include <jansson.h>
#include <tilegrad/base.h>

/* What a process does for a sweep: nothing, open a point's machine, policy, model and data, or
 * simulate it too. */
typedef enum { TG_ROLE_NONE, TG_ROLE_CHECK, TG_ROLE_SIMULATE } tg_sweep_role;

tg_sweep_role tg_role_in_sweep(void);

/* A child that fails exits with this plus its tg_status, which tells the sweep the kind of error.
 */
enum { TG_EXIT_WITH_STATUS = 100 };

typedef struct {
    tg_status status;
    const char *message; /* of an error; otherwise "" */
    const char *output;
} tg_child_outcome;

typedef struct {
    tg_sweep_role role;
    int most_at_once;
    void *context;
    /* Gives new lists, as tg_flags_at and tg_variables_at do. */
    void (*describe)(void *context, int point, json_t **flags, json_t **variables);
    /* Returns whether more points should be started. */
    bool (*ended)(void *context, int point, const tg_child_outcome *outcome);
} tg_children;

/* Runs `tilegrad simulate --json` for each of the points, and leaves no child behind. Returns the
 * signal that interrupted it, or 0. */
int tg_run_children(const tg_children *children, const int *points, int count);

#endif
