/* The rate and the latency of the network, as the planner is told them. */
#ifndef TG_RUNTIME_EXEC_RANKS_NETWORK_H
#define TG_RUNTIME_EXEC_RANKS_NETWORK_H

#include "runtime/ir/machine.h"

#include <tilegrad/base.h>

/* For ranks on one host. What a measurement would find there is only how busy the cores are. */
#define TG_USUAL_NETWORK_RATE 10e9
#define TG_USUAL_NETWORK_TIME 20e-6

/* Gives the machine the figures that rank 0 has in TILEGRAD_NETWORK, or else those that it measures
 * with `far_rank`. That is a rank on another host, or 0 if there is none. All ranks call this
 * together. */
tg_status tg_find_network(tg_machine *machine, int far_rank);

/* Takes the nearest figures that differ from the usual ones by a power of four, so that most
 * measurements of one network lead to the same plans. */
void tg_round_network(tg_machine *machine, double rate, double time);

#endif
