/* The files in which StarPU keeps what it knows of the links between memories. Without them it
 * measures each link as it starts, which takes seconds for every pair of GPUs, whether or not the
 * job uses them, and resets the cards. */
#ifndef TG_RUNTIME_PLATFORM_BUSES_H
#define TG_RUNTIME_PLATFORM_BUSES_H

#include "runtime/ir/machine.h"

/* The counts are those that StarPU will find on the host. If they differ, it measures after all. */
typedef struct {
    int cores;
    int numa_nodes;
    int gpus;
    const tg_machine *machine; /* gives the rates of the links */
} tg_buses;

/* `folder` is an empty one for StarPU's models. False, with errno set, if it cannot be written. */
bool tg_write_buses(const char *folder, const tg_buses *buses);

/* Once StarPU has started. It would divide each rate by the number of GPUs, to allow for sharing
 * that the machine's rates already allow for. */
void tg_trust_buses(void);

#endif
