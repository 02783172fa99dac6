/* The workers and tilings under which every suite runs.
 *
 * TILEGRAD_TEST_DEVICES chooses the list: "cpu" (the default) or "gpu".
 * TILEGRAD_TEST_CONFIGURATION keeps only the configuration of that name. */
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
    int64_t micro_batch;
    int64_t memory; /* of each device */
    int64_t max_tile;
    uint64_t tiling_seed;
    int tp_groups;
    bool releases_all;
    int64_t gpu_memory; /* in place of `memory` */
    void (*before_kernel)(const char *op_name);
} configuration;

/* The chosen configurations in turn, and then NULL. */
const configuration *configuration_at(size_t index);

/* Shuts the library down if it runs, and starts it this way, with buffers poisoned. */
tg_status configuration_start(const configuration *wanted);

#endif
