/* The machine that tg_assume_machine has chosen. */
#ifndef TG_SIMULATION_ASSUMED_H
#define TG_SIMULATION_ASSUMED_H

#include "runtime/platform/this_machine.h"
#include "simulation/hardware.h"
#include "simulation/simulation.h"

typedef struct {
    tg_simulation_options options;
    tg_hardware hardware;       /* with only the GPUs in use */
    int cpus;                   /* its CPU workers */
    tg_description description; /* what the runtime and the planner are told of it */
    tg_op_factor op_factors[TG_MAX_GPUS][TG_MOST_BIASES]; /* to which the description points */
} tg_assumption;

const tg_assumption *tg_assumed(void);

#endif
