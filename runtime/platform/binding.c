#include "runtime/platform/binding.h"

#include "runtime/platform/gpu/gpu.h"

#include <hwloc.h>
#include <stdlib.h>

/* The distance within which threads share data cheaply: up to the outermost cache, unless a NUMA
 * node ends first. hwloc knows of no cache in some virtual machines, and then only the node
 * counts. */
static int shared_distance_of(hwloc_topology_t host) {
    int cache = 0;
    int node = 0;
    for (hwloc_obj_t part = hwloc_get_obj_by_type(host, HWLOC_OBJ_PU, 0); part;
         part = part->parent) {
        if (hwloc_obj_type_is_dcache(part->type)) cache = part->depth;
        if (part->memory_arity > 0 && node == 0) node = part->depth;
    }
    return hwloc_get_type_depth(host, HWLOC_OBJ_PU) - (cache > node ? cache : node);
}

static hwloc_obj_t next_thread(hwloc_topology_t host, hwloc_obj_t thread) {
    thread = hwloc_get_next_obj_by_type(host, HWLOC_OBJ_PU, thread);
    return thread && thread->logical_index < TG_MAX_THREADS ? thread : NULL;
}

void tg_read_distances(hwloc_topology_t host, tg_topology *topology) {
    topology->shared_distance = shared_distance_of(host);
    for (hwloc_obj_t t = NULL; (t = next_thread(host, t)) && t->next_cousin;)
        topology->distances_to_next[t->logical_index] =
            (uint8_t)(t->depth - hwloc_get_common_ancestor_obj(host, t, t->next_cousin)->depth);
    for (hwloc_obj_t t = NULL; (t = next_thread(host, t));)
        topology->numa_nodes[t->logical_index] =
            (uint16_t)tg_max64(hwloc_bitmap_first(t->nodeset), 0);
    hwloc_cpuset_t near = hwloc_bitmap_alloc();
    for (int gpu = tg_gpu_visible_count() - 1; gpu >= 0 && near; gpu--) {
        if (!tg_gpu_near_threads(host, gpu, near)) continue;
        for (hwloc_obj_t t = NULL; (t = next_thread(host, t));)
            if (hwloc_bitmap_isset(near, t->os_index))
                topology->near_gpus[t->logical_index] |= 1U << gpu;
    }
    hwloc_bitmap_free(near);
}

/* Threads are numbered in the order of hwloc's tree, so the distance between two is the greatest
 * distance between neighbours from one to the other. */
int tg_thread_distance(const tg_topology *topology, unsigned a, unsigned b) {
    int distance = 0;
    for (unsigned t = a < b ? a : b; t < (a < b ? b : a) && t < TG_MAX_THREADS; t++)
        if (topology->distances_to_next[t] > distance) distance = topology->distances_to_next[t];
    return distance;
}

int tg_node_of_thread(const tg_topology *topology, unsigned thread) {
    return thread < TG_MAX_THREADS ? topology->numa_nodes[thread] : 0;
}

typedef struct {
    const tg_topology *topology;
    int workers_on[TG_MAX_THREADS]; /* by place in the topology's list */
    int distances[TG_MAX_THREADS];  /* from the caller's core */
} chooser;

/* A score of what counts against a thread, with the gravest drawback in the highest bits. So a core
 * gets a second worker only once every core has one. */
static int64_t drawbacks(const chooser *self, int place, const tg_device *gpu) {
    const tg_topology *topology = self->topology;
    unsigned thread = topology->threads[place];
    bool is_second_of_core = place >= topology->core_count;
    bool is_far_from_card =
        gpu && thread < TG_MAX_THREADS && !(topology->near_gpus[thread] >> gpu->index & 1);
    bool is_callers = (place + 1) % topology->core_count == 0;
    return (int64_t)self->workers_on[place] << 11 | is_second_of_core << 10 |
           is_far_from_card << 9 | is_callers << 8 | self->distances[place];
}

static unsigned take_thread(chooser *self, const tg_device *gpu) {
    int best = 0;
    for (int place = 1; place < self->topology->thread_count; place++)
        if (drawbacks(self, place, gpu) < drawbacks(self, best, gpu)) best = place;
    self->workers_on[best]++;
    return self->topology->threads[best];
}

static int ascending(const void *a, const void *b) {
    return (int)*(const unsigned *)a - (int)*(const unsigned *)b;
}

void tg_choose_threads(const tg_topology *topology, const tg_device *gpus, int gpu_count, int cpus,
                       unsigned *threads, int length) {
    chooser self = {.topology = topology};
    unsigned callers = topology->threads[topology->core_count - 1];
    for (int place = 0; place < topology->thread_count; place++)
        self.distances[place] = tg_thread_distance(topology, callers, topology->threads[place]);
    for (int w = 0; w < length; w++)
        threads[w] = take_thread(&self, w < gpu_count ? &gpus[w] : NULL);
    qsort(threads + gpu_count, (size_t)cpus, sizeof *threads, ascending);
}
