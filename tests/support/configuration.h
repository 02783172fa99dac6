/* A configuration is a choice of workers and of tiling. A suite runs its tests under each of those
 * in configuration.c, so that every test also covers tiles, several workers and unfused plans.
 *
 * TILEGRAD_TEST_DEVICES chooses the list: "cpu" (the default) or "gpu". TILEGRAD_TEST_CONFIGURATION
 * keeps only the configuration of that name. */
#ifndef TG_TESTS_SUPPORT_CONFIGURATION_H
#define TG_TESTS_SUPPORT_CONFIGURATION_H

#include <tilegrad/base.h>

typedef struct {
    const char *name;
    int cpus;
    int gpus;
    int split;
    bool unfused;
    const char *scheduler;
    bool free_placement;
    bool planned_moves;
    const char *placement;
    int64_t micro_batch;
    int64_t memory; /* of each device */
    int64_t max_tile;
    uint64_t tiling_seed;
    int tp_groups;
    bool releases_all;
    bool separates_blocks;
    bool updates_on_host;
    bool slices_any_graph;
    int64_t gpu_memory; /* in place of `memory` */
    bool spreads_all;
    void (*before_kernel)(const char *op_name);
} configuration;

/* The chosen configurations in turn, and then NULL. */
const configuration *configuration_at(size_t index);

/* Shuts the library down if it runs, and starts it in this configuration. Each new buffer is then
 * filled with NaNs, so that a read before the first write shows. */
tg_status configuration_start(const configuration *wanted);

#endif
