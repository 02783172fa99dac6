/* The files in which StarPU keeps what it knows of the links between memories. Without them it
 * measures each link as it starts, which takes seconds for every pair of GPUs, whether or not the
 * job uses them, and resets the cards. */
#ifndef TG_RUNTIME_PLATFORM_BUSES_H
#define TG_RUNTIME_PLATFORM_BUSES_H

#include "runtime/ir/machine.h"

/* The counts must be those that StarPU will find on the whole host. If they differ, it takes the
 * files for stale and measures the links after all. */
typedef struct {
    int cores;
    int numa_nodes;
    int gpus;
    const tg_machine *machine; /* gives the rates of the links */
} tg_buses;

/* Writes the files into `folder`, an empty one that StarPU will be given for its performance
 * models. False, with errno set, if they cannot be written. */
bool tg_write_buses(const char *folder, const tg_buses *buses);

/* Makes StarPU take the rates as they were written, and is called once it has started. It would
 * otherwise divide each by the number of GPUs, for a sharing of links that our rates already count.
 */
void tg_trust_buses(void);

#endif
