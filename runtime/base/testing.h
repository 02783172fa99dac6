/* Switches that let tests reach tilings and placements that the planner would seldom choose. Set
 * them before tg_init, which hands them to the planner. They are not exported from the shared
 * library. */
#ifndef TG_RUNTIME_BASE_TESTING_H
#define TG_RUNTIME_BASE_TESTING_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int64_t max_tile; /* above 0: cut every axis that can be cut into tiles no longer than this */
    uint64_t tiling_seed;  /* not 0: cut each node's axes at random */
    int tp_groups;         /* above 0: a rank's workers form this many tensor-parallel groups */
    bool releases_all;     /* GPUs give up each copy between its uses, as if they had no room */
    bool updates_on_host;  /* beside a GPU, the cores update every weight but the smallest */
    bool slices_any_graph; /* `micro_batch` also cuts a training step that declares no batch */
    /* The cores do all their work as one, and spread even the smallest call. Beside GPUs they take
     * a share of any batch. */
    bool spreads_all;
    /* Each tile on a GPU gets an allocation of its own, so that the emulator sees an overrun. */
    bool separates_blocks;
} tg_testing_options;

extern tg_testing_options tg_testing;

#endif
