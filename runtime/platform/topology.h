/* The processors that this process was given, and what they can do. */
#ifndef TG_RUNTIME_PLATFORM_TOPOLOGY_H
#define TG_RUNTIME_PLATFORM_TOPOLOGY_H

#include "runtime/ir/kernel.h"
#include "runtime/ir/machine.h"

#define TG_MAX_THREADS 1024

typedef struct {
    int core_count;
    int thread_count;
    /* hwloc's logical numbers of the hardware threads: one of each core, and then the others. */
    unsigned threads[TG_MAX_THREADS];
    /* By those numbers: the levels of hwloc's tree between each thread of the host and the next,
     * and a bit for each GPU, by CUDA's number, that the thread is near. */
    uint8_t distances_to_next[TG_MAX_THREADS];
    uint32_t near_gpus[TG_MAX_THREADS];
    uint16_t numa_nodes[TG_MAX_THREADS]; /* each thread's, as Linux numbers them */
    int shared_distance; /* threads no more levels apart share a cache and a NUMA node */
    int64_t memory;
    tg_isa isa;
    char name[128];
    int host_cores; /* including those that the process was not given */
    int host_numa_nodes;
} tg_topology;

/* The variable TILEGRAD_ISA may lower the instruction set. */
tg_status tg_topology_read(tg_topology *topology);

const char *tg_isa_name(tg_isa isa);
tg_device tg_cpu_device(const tg_topology *topology, int workers, bool is_beside_gpus);

#endif
