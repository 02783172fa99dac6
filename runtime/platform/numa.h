/* Puts a large block of the host's memory near the cores that will work on it.
 *
 * Pinning a block gives it all its pages at once, on the NUMA node of the thread that asks, so a
 * core's first touch cannot place them. But a pass that is spread over n cores gives core k the
 * k-th n-th of a tile. So each stretch of the block is given its core's node before it is pinned.
 */
#ifndef TG_RUNTIME_PLATFORM_NUMA_H
#define TG_RUNTIME_PLATFORM_NUMA_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    size_t start;
    size_t end;
    int node; /* as Linux numbers them */
} tg_numa_stretch;

/* Takes the node of each CPU worker, in order. No block may be left from an earlier call. */
void tg_note_cores_nodes(const int *nodes, int count);

/* Whether a block of that size gains by this: it is large, and the cores are on several nodes. */
bool tg_spans_nodes(size_t bytes);

/* Moves on to the next stretch of a block of that size, or from a zeroed one to the first. False
 * after the last. Stretches start on whole pages. */
bool tg_next_numa_stretch(size_t bytes, tg_numa_stretch *stretch);

/* A new block whose pages will be on those nodes where Linux allows it, or NULL. Once it has its
 * pages, the second call drops that wish, which takes one of the process's mappings for each
 * stretch. munmap frees the block. */
void *tg_map_near_cores(size_t bytes);
void tg_settle_mapping(void *block, size_t bytes);

#endif
