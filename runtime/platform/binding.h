/* Which hardware thread each worker is bound to, and how far apart two of them are. */
#ifndef TG_RUNTIME_PLATFORM_BINDING_H
#define TG_RUNTIME_PLATFORM_BINDING_H

#include "runtime/platform/topology.h"

struct hwloc_topology;

/* Fills in the topology's distances_to_next, near_gpus and shared_distance. */
void tg_read_distances(struct hwloc_topology *host, tg_topology *topology);

/* Chooses a hardware thread for each worker: first for each GPU of `gpus`, and then for each CPU
 * worker. A GPU's thread is near its card. Those of the CPU workers lie as close together as they
 * can, and those that share a core, a cache or a NUMA node are consecutive. The rest of the
 * `length` entries are for any other thread of StarPU's. */
void tg_choose_threads(const tg_topology *topology, const tg_device *gpus, int gpu_count, int cpus,
                       unsigned *threads, int length);

/* The levels of hwloc's tree from either thread up to the smallest part that holds both. */
int tg_thread_distance(const tg_topology *topology, unsigned a, unsigned b);

/* Its NUMA node, as Linux numbers them. */
int tg_node_of_thread(const tg_topology *topology, unsigned thread);

#endif
