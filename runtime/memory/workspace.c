#include "runtime/memory/workspace.h"

#include "runtime/ir/plan.h"
#include "runtime/memory/host_memory.h"
#include "runtime/platform/gpu/gpu.h"

#include <starpu.h>

typedef struct {
    void *memory;
    int64_t bytes;
} workspace;

typedef struct {
    _Alignas(64) workspace lent[TG_WORKSPACE_COUNT];
    workspace kept[TG_WORKSPACE_COUNT];
} workspaces;

static workspaces by_worker[STARPU_NMAXWORKERS];

static bool is_on_gpu(void) {
    return starpu_worker_get_type(starpu_worker_get_id()) == STARPU_CUDA_WORKER;
}

/* A GPU's comes from the tenth of the card that is beyond the limit. */
static void *allocate(int64_t bytes) {
    if (is_on_gpu())
        return tg_gpu_allocate(starpu_worker_get_devid(starpu_worker_get_id()), (size_t)bytes);
    tg_host_count_workspace(bytes);
    /* Without the second flag, StarPU would refuse where tiles fill its own limit. */
    void *memory = (void *)starpu_malloc_on_node_flags(
        STARPU_MAIN_RAM, (size_t)bytes, STARPU_MALLOC_COUNT | STARPU_MEMORY_OVERFLOW);
    if (memory)
        tg_ask_for_huge_pages(memory, (size_t)bytes);
    else
        tg_host_count_workspace(-bytes);
    return memory;
}

static void free_workspace(workspace *space) {
    if (!space->memory) return;
    if (is_on_gpu()) {
        tg_gpu_finish_stream();
        tg_gpu_free(starpu_worker_get_devid(starpu_worker_get_id()), space->memory);
    } else {
        starpu_free_on_node_flags(STARPU_MAIN_RAM, (uintptr_t)space->memory, (size_t)space->bytes,
                                  STARPU_MALLOC_COUNT);
        tg_host_count_workspace(-space->bytes);
    }
    *space = (workspace){0};
}

void tg_free_own_workspaces(void) {
    workspaces *own = &by_worker[starpu_worker_get_id()];
    for (int use = 0; use < TG_WORKSPACE_COUNT; use++) free_workspace(&own->kept[use]);
}

void tg_lend_workspaces(char *memory, const int64_t bytes[static TG_WORKSPACE_COUNT]) {
    workspaces *own = &by_worker[starpu_worker_get_id()];
    for (int use = 0; use < TG_WORKSPACE_COUNT; use++) {
        own->lent[use] = (workspace){memory, bytes[use]};
        if (memory) memory += bytes[use];
    }
}

void *tg_own_workspace(tg_workspace_use use, int64_t bytes) {
    workspaces *own = &by_worker[starpu_worker_get_id()];
    if (own->lent[use].memory && own->lent[use].bytes >= tg_max64(bytes, 1))
        return own->lent[use].memory;
    workspace *space = &own->kept[use];
    if (space->memory && bytes <= space->bytes) return space->memory;
    free_workspace(space);
    bytes = tg_size_class(bytes);
    *space = (workspace){allocate(bytes), bytes};
    return space->memory;
}
