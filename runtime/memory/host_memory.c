#include "runtime/memory/host_memory.h"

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

static struct {
    bool keeps_spares; /* only with GPUs; otherwise every call goes straight to StarPU */
    tg_monitor monitor;
    int64_t taken; /* from StarPU, spares included */
    spare *spares[TG_SIZE_CLASSES];
} host;

void tg_host_memory_start(void) {
    host.keeps_spares = starpu_cuda_worker_get_count() > 0;
    host.taken = 0;
    if (host.keeps_spares) tg_monitor_init(&host.monitor);
}

static void *allocate(size_t bytes) {
    double start = tg_now();
    void *block = (void *)starpu_malloc_on_node(STARPU_MAIN_RAM, bytes);
    if (!block) return NULL;
    tg_journal_allocation(STARPU_MAIN_RAM, (int64_t)bytes, start);
    tg_ask_for_huge_pages(block, bytes);
    return block;
}

static void release(void *block, size_t bytes) {
    double start = tg_now();
    starpu_free_on_node(STARPU_MAIN_RAM, (uintptr_t)block, bytes);
    tg_journal_allocation(STARPU_MAIN_RAM, -(int64_t)bytes, start);
}

static int list_of(int64_t bytes) {
    return tg_size_class_index(tg_size_class(bytes));
}

static spare *pop(spare **list) {
    spare *first = *list;
    if (first) *list = first->next;
    return first;
}

/* Frees the smallest spare of at least `wanted` bytes, or else the largest. False if there is
 * none. */
static bool free_a_spare(int64_t wanted) {
    int first = list_of(wanted);
    spare *found = NULL;
    tg_monitor_enter(&host.monitor);
    for (int size = first; size < TG_SIZE_CLASSES && !found; size++)
        found = pop(&host.spares[size]);
    for (int size = first - 1; size >= 0 && !found; size--) found = pop(&host.spares[size]);
    if (found) host.taken -= (int64_t)found->bytes;
    tg_monitor_leave(&host.monitor);
    if (!found) return false;
    release(found->block, found->bytes);
    free(found);
    return true;
}

void tg_host_memory_stop(void) {
    if (!host.keeps_spares) return;
    while (free_a_spare(0)) continue;
    tg_monitor_destroy(&host.monitor);
    host.keeps_spares = false;
}

/* Returns by how much the bytes now taken exceed the limit, which resuming a run may change. */
static int64_t count_as_taken(int64_t bytes) {
    tg_monitor_enter(&host.monitor);
    int64_t excess = (host.taken += bytes) - tg_this_machine()->host_memory;
    tg_monitor_leave(&host.monitor);
    return excess;
}

bool tg_host_has_room(int64_t bytes) {
    return count_as_taken(0) + bytes <= 0;
}

static void *take_spare(size_t bytes) {
    tg_monitor_enter(&host.monitor);
    spare **link = &host.spares[list_of((int64_t)bytes)];
    while (*link && (*link)->bytes != bytes) link = &(*link)->next;
    spare *found = pop(link);
    tg_monitor_leave(&host.monitor);
    void *block = found ? found->block : NULL;
    free(found);
    return block;
}

void *tg_host_block_take(size_t bytes, bool is_last_resort) {
    if (!host.keeps_spares) return allocate(bytes);
    void *block = take_spare(bytes);
    int64_t overdraft = is_last_resort ? tg_this_machine()->host_memory / 10 : 0;
    while (!block) {
        int64_t excess = count_as_taken((int64_t)bytes) - overdraft;
        block = excess <= 0 ? allocate(bytes) : NULL;
        if (block) break;
        count_as_taken(-(int64_t)bytes);
        if (!free_a_spare(excess > 0 ? excess : (int64_t)bytes)) return NULL;
    }
    return block;
}

void tg_host_block_give_back(void *block, size_t bytes) {
    spare *kept = host.keeps_spares ? malloc(sizeof *kept) : NULL;
    if (!kept) {
        release(block, bytes);
        if (host.keeps_spares) count_as_taken(-(int64_t)bytes);
        return;
    }
    spare **list = &host.spares[list_of((int64_t)bytes)];
    tg_monitor_enter(&host.monitor);
    *kept = (spare){*list, block, bytes};
    *list = kept;
    tg_monitor_leave(&host.monitor);
}

void tg_host_count_workspace(int64_t bytes) {
    if (!host.keeps_spares) return;
    int64_t excess = count_as_taken(bytes);
    while (excess > 0 && free_a_spare(excess)) excess = count_as_taken(0);
}

/* Streaming through large tiles otherwise misses the TLB on every 4 KiB. */
void tg_ask_for_huge_pages(void *data, size_t bytes) {
    uintptr_t skipped = -(uintptr_t)data % HUGE_PAGE;
    if (bytes >= skipped + HUGE_PAGE)
        madvise((char *)data + skipped, (bytes - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
}
