#include "tests/support/configuration.h"

#include "runtime/base/testing.h"
#include "tests/support/array.h"
#include "tools/hooks/kernel_hooks.h"

#include <stdlib.h>
#include <string.h>
#include <tilegrad/runtime.h>

static const configuration configurations[] = {
    {"whole", .cpus = 1},
    {"data-parallel-unfused", .cpus = 2, .tp_groups = 2, .unfused = true},
    {"ragged", .cpus = 2, .max_tile = 3},
    {"ragged-unfused", .cpus = 1, .unfused = true, .max_tile = 4},
    {"split", .cpus = 2, .split = 3},
    {"micro-batches", .cpus = 2, .split = 2, .micro_batch = 2, .slices_any_graph = true},
    {"random", .cpus = 2, .tiling_seed = 1},
    {"random-unfused", .cpus = 2, .unfused = true, .tiling_seed = 2},
    {"spread", .cpus = 4, .spreads_all = true},

    {"gpu-whole", .gpus = 1, .separates_blocks = true},
    {"gpu-ragged-unfused", .gpus = 1, .unfused = true, .max_tile = 4, .separates_blocks = true},
    {"gpu-random", .gpus = 1, .tiling_seed = 2, .releases_all = true},
    {"gpu-and-cpu", .gpus = 1, .cpus = 1, .max_tile = 3, .updates_on_host = true},
    {"gpu-and-spread-cores", .gpus = 1, .cpus = 3, .spreads_all = true},
    {"two-gpus-split", .gpus = 2, .split = 2},
    {"gpu-data-parallel", .gpus = 3, .tp_groups = 3, .releases_all = true},
    {"four-gpus-random", .gpus = 4, .tiling_seed = 3},
};

static bool is_chosen(const configuration *candidate) {
    const char *name = getenv("TILEGRAD_TEST_CONFIGURATION");
    const char *devices = getenv("TILEGRAD_TEST_DEVICES");
    if (name) return strcmp(name, candidate->name) == 0;
    return strcmp(devices ? devices : "cpu", candidate->gpus ? "gpu" : "cpu") == 0;
}

const configuration *configuration_at(size_t index) {
    for (size_t i = 0; i < COUNT(configurations); i++)
        if (is_chosen(&configurations[i]) && index-- == 0) return &configurations[i];
    return NULL;
}

tg_status configuration_start(const configuration *wanted) {
    tg_shutdown();
    tg_error_clear();
    tg_testing.max_tile = wanted->max_tile;
    tg_testing.tiling_seed = wanted->tiling_seed;
    tg_testing.tp_groups = wanted->tp_groups;
    tg_testing.releases_all = wanted->releases_all;
    tg_testing.separates_blocks = wanted->separates_blocks;
    tg_testing.updates_on_host = wanted->updates_on_host;
    tg_testing.slices_any_graph = wanted->slices_any_graph;
    tg_testing.spreads_all = wanted->spreads_all;
    kernel_hooks.poison = true;
    kernel_hooks.before_kernel = wanted->before_kernel;
    tg_init_options options = tg_init_defaults();
    options.cpus = wanted->cpus;
    options.gpus = wanted->gpus;
    options.split = wanted->split;
    options.fusion = !wanted->unfused;
    options.scheduler = wanted->scheduler;
    options.free_placement = wanted->free_placement;
    options.planned_moves = wanted->planned_moves;
    options.placement = wanted->placement;
    options.micro_batch = wanted->micro_batch;
    options.memory = wanted->memory;
    options.gpu_memory = wanted->gpu_memory ? wanted->gpu_memory : wanted->memory;
    return tg_init(&options);
}
