#include "runtime/memory/workspace.h"

#include "runtime/ir/plan.h"
#include "runtime/memory/blocks.h"
#include "runtime/platform/gpu/gpu.h"

#include <starpu.h>

typedef struct {
    uintptr_t memory;
    int64_t bytes;
} workspace;

static workspace workspaces[STARPU_NMAXWORKERS][TG_WORKSPACE_COUNT];

static void free_workspace(workspace *space) {
    if (!space->memory) return;
    tg_gpu_finish_stream();
    starpu_free_on_node_flags(starpu_worker_get_local_memory_node(), space->memory,
                              (size_t)space->bytes, STARPU_MALLOC_COUNT);
    tg_blocks_count_workspace(starpu_worker_get_local_memory_node(), -space->bytes);
    *space = (workspace){0};
}

void tg_free_own_workspaces(void) {
    workspace *spaces = workspaces[starpu_worker_get_id()];
    for (int use = 0; use < TG_WORKSPACE_COUNT; use++) free_workspace(&spaces[use]);
}

void *tg_own_workspace(tg_workspace_use use, int64_t bytes) {
    workspace *space = &workspaces[starpu_worker_get_id()][use];
    if (space->memory && bytes <= space->bytes) return (void *)space->memory;
    free_workspace(space);
    bytes = tg_size_class(bytes);
    unsigned node = starpu_worker_get_local_memory_node();
    tg_blocks_count_workspace(node, bytes);
    /* Without the second flag, StarPU would refuse where tiles fill its own limit, though it could
     * evict them. */
    space->memory = starpu_malloc_on_node_flags(node, (size_t)bytes,
                                                STARPU_MALLOC_COUNT | STARPU_MEMORY_OVERFLOW);
    if (!space->memory) {
        tg_blocks_count_workspace(node, -bytes);
        return NULL;
    }
    space->bytes = bytes;
    tg_ask_for_huge_pages(node, (void *)space->memory, (size_t)bytes);
    return (void *)space->memory;
}
