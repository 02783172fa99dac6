/* Finding the rates with which the simulator's model of a core best explains measured kernels. */
#ifndef TG_SIMULATION_PROBE_FIT_H
#define TG_SIMULATION_PROBE_FIT_H

#include "simulation/probe/samples.h"

/* Starts from the rates that `cpu` has. Those of its memory are measured apart, and stay. */
void tg_fit_core(const tg_samples *samples, tg_processor *cpu);

#endif
