#include "runtime/memory/blocks.h"

#include "runtime/ir/plan.h"
#include "runtime/platform/journal.h"
#include "runtime/platform/this_machine.h"
#include "runtime/platform/wait.h"

#include <stdlib.h>
#include <sys/mman.h>

#define HUGE_PAGE ((uintptr_t)2 << 20)

typedef struct spare {
    struct spare *next;
    void *block;
    size_t bytes;
} spare;

typedef struct {
    tg_monitor monitor;
    const int64_t *limit; /* points into the machine, since resuming a run may change it */
    int64_t taken;        /* from StarPU, spares included */
    int64_t unused;       /* in blocks that hold a smaller tile */
    spare *spares[TG_SIZE_CLASSES];
} store;

static struct {
    bool keeps_spares; /* only with GPUs; otherwise every call goes straight to StarPU */
    store stores[STARPU_MAXNODES]; /* by memory node */
} blocks;

void tg_blocks_start(void) {
    const tg_machine *machine = tg_this_machine();
    blocks.keeps_spares = starpu_cuda_worker_get_count() > 0;
    for (unsigned node = 0; node < starpu_memory_nodes_get_count() && blocks.keeps_spares; node++) {
        tg_monitor_init(&blocks.stores[node].monitor);
        blocks.stores[node].limit = &machine->host_memory;
        blocks.stores[node].taken = blocks.stores[node].unused = 0;
    }
    for (unsigned worker = 0; worker < starpu_worker_get_count(); worker++)
        if (starpu_worker_get_type((int)worker) == STARPU_CUDA_WORKER)
            blocks.stores[starpu_worker_get_memory_node(worker)].limit =
                &machine->devices[tg_device_of_worker((int)worker)].memory;
}

static void *allocate(unsigned node, size_t bytes) {
    double start = tg_now();
    void *block = (void *)starpu_malloc_on_node(node, bytes);
    if (block) tg_journal_allocation(node, (int64_t)bytes, start);
    return block;
}

static void release(unsigned node, void *block, size_t bytes) {
    double start = tg_now();
    starpu_free_on_node(node, (uintptr_t)block, bytes);
    tg_journal_allocation(node, -(int64_t)bytes, start);
}

static spare *pop(spare **list) {
    spare *first = *list;
    if (first) *list = first->next;
    return first;
}

/* Frees the smallest spare of at least `wanted` bytes, or else the largest. False if there is
 * none. */
static bool free_a_spare(unsigned node, int64_t wanted) {
    store *own = &blocks.stores[node];
    int first = tg_size_class_index(tg_size_class(wanted));
    spare *found = NULL;
    tg_monitor_enter(&own->monitor);
    for (int size = first; size < TG_SIZE_CLASSES && !found; size++)
        found = pop(&own->spares[size]);
    for (int size = first - 1; size >= 0 && !found; size--) found = pop(&own->spares[size]);
    if (found) own->taken -= (int64_t)found->bytes;
    tg_monitor_leave(&own->monitor);
    if (!found) return false;
    release(node, found->block, found->bytes);
    free(found);
    return true;
}

void tg_blocks_stop(void) {
    for (unsigned node = 0; node < starpu_memory_nodes_get_count() && blocks.keeps_spares; node++) {
        while (free_a_spare(node, 0)) continue;
        tg_monitor_destroy(&blocks.stores[node].monitor);
    }
    blocks.keeps_spares = false;
}

/* Returns by how much the bytes now taken exceed the limit. */
static int64_t count_as_taken(store *own, int64_t bytes) {
    tg_monitor_enter(&own->monitor);
    int64_t excess = (own->taken += bytes) - *own->limit;
    tg_monitor_leave(&own->monitor);
    return excess;
}

/* A spare of just this size or, if a new block would not fit, a larger one. */
static spare *find_spare(store *own, int64_t bytes) {
    int size = tg_size_class_index(bytes);
    int largest = own->taken + bytes > *own->limit ? tg_size_class_index(2 * bytes) : size;
    while (size < largest && !own->spares[size]) size++;
    int64_t unused = own->spares[size] ? (int64_t)own->spares[size]->bytes - bytes : 0;
    if ((double)(own->unused + unused) > TG_LOST_TO_LARGER_BLOCKS * (double)*own->limit)
        return NULL;
    own->unused += unused;
    return pop(&own->spares[size]);
}

void *tg_block_take(unsigned node, size_t bytes, size_t *size) {
    *size = bytes;
    if (!blocks.keeps_spares) return allocate(node, bytes);
    store *own = &blocks.stores[node];
    tg_monitor_enter(&own->monitor);
    spare *found = find_spare(own, (int64_t)bytes);
    tg_monitor_leave(&own->monitor);
    void *block = found ? found->block : NULL;
    if (found) *size = found->bytes;
    free(found);
    while (!block) {
        int64_t excess = count_as_taken(own, (int64_t)bytes);
        block = excess <= 0 ? allocate(node, bytes) : NULL;
        if (block) break;
        count_as_taken(own, -(int64_t)bytes);
        if (!free_a_spare(node, excess > 0 ? excess : (int64_t)bytes)) return NULL;
    }
    return block;
}

/* Streaming through large tiles otherwise misses the TLB on every 4 KiB. */
void tg_ask_for_huge_pages(unsigned node, void *data, size_t bytes) {
    uintptr_t skipped = -(uintptr_t)data % HUGE_PAGE;
    if (starpu_node_get_kind(node) == STARPU_CPU_RAM && bytes >= skipped + HUGE_PAGE)
        madvise((char *)data + skipped, (bytes - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
}

void tg_blocks_count_workspace(unsigned node, int64_t bytes) {
    if (!blocks.keeps_spares) return;
    int64_t excess = count_as_taken(&blocks.stores[node], bytes);
    while (excess > 0 && free_a_spare(node, excess))
        excess = count_as_taken(&blocks.stores[node], 0);
}

void tg_block_give_back(unsigned node, void *block, size_t bytes, size_t size) {
    spare *kept = blocks.keeps_spares ? malloc(sizeof *kept) : NULL;
    if (!kept) release(node, block, size);
    if (!blocks.keeps_spares) return;
    store *own = &blocks.stores[node];
    spare **list = &own->spares[tg_size_class_index((int64_t)size)];
    tg_monitor_enter(&own->monitor);
    own->unused -= (int64_t)(size - bytes);
    if (kept) {
        *kept = (spare){*list, block, size};
        *list = kept;
    } else {
        own->taken -= (int64_t)size;
    }
    tg_monitor_leave(&own->monitor);
}
