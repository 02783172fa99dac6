#include "runtime/memory/tile_interface.h"

#include "runtime/memory/gpu_memory.h"
#include "runtime/memory/host_memory.h"
#include "runtime/memory/workspace.h"
#include "runtime/platform/gpu/gpu.h"
#include "runtime/platform/journal.h"
#include "runtime/platform/outcome.h"
#include "runtime/platform/wait.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#define PATIENCE_SECONDS 2.0
#define STUCK_SECONDS 0.1

/* What tells a passing lack of memory from one that will never end. */
static struct {
    atomic_int tasks_running;
    _Atomic double failing_since; /* 0 once an allocation has succeeded or a task has ended */
} shortage;

void tg_note_task_started(void) {
    shortage.tasks_running++;
}

void tg_note_task_ended(void) {
    if (shortage.failing_since != 0) shortage.failing_since = 0;
    shortage.tasks_running--;
}

static bool is_worker_of(unsigned node) {
    return starpu_worker_get_id() >= 0 && starpu_worker_get_local_memory_node() == node;
}

static bool is_stuck(void) {
    double since = shortage.failing_since;
    return since != 0 && shortage.tasks_running == 0 && tg_now() - since >= STUCK_SECONDS;
}

/* Called after each failed allocation. Returns whether to stop StarPU from trying again. */
static bool gives_up(unsigned node, size_t bytes) {
    if (tg_lasting_failure()) return true;
    double since = shortage.failing_since;
    if (since == 0 || shortage.tasks_running > 0) {
        shortage.failing_since = tg_now();
        return false;
    }
    double waited = tg_now() - since;
    /* A plan leaves room only for its own workspaces, and a core may still hold larger ones from an
     * earlier plan. */
    if (waited >= STUCK_SECONDS && is_worker_of(node)) tg_free_own_workspaces();
    if (waited < PATIENCE_SECONDS) return false;
    char name[32];
    char failure[160];
    starpu_memory_node_get_name(node, name, sizeof name);
    snprintf(failure, sizeof failure, "out of memory: %s has no room for a tile of %zu bytes", name,
             bytes);
    tg_fail_for_good(TG_ERROR_MEMORY, failure);
    return true;
}

/* StarPU does not tell whether a worker's own copy of a scratch buffer is in use. */
static void *owner_of(const tg_replica *replica) {
    return replica->is_scratch ? NULL : replica->handle;
}

/* Every tile gets its memory here. */
static starpu_ssize_t allocate_on_node(void *interface, unsigned node) {
    tg_replica *replica = interface;
    if (starpu_node_get_kind(node) == STARPU_CUDA_RAM)
        replica->block =
            tg_gpu_block_take(node, (int64_t)replica->bytes, owner_of(replica), is_stuck());
    else
        replica->data = tg_host_block_take(replica->bytes, is_stuck());
    if (!replica->block && !replica->data) return gives_up(node, replica->bytes) ? 0 : -ENOMEM;
    shortage.failing_since = 0;
    tg_count_allocation(node, (int64_t)replica->bytes);
    return (starpu_ssize_t)replica->bytes;
}

static void free_on_node(void *interface, unsigned node) {
    tg_replica *replica = interface;
    if (!replica->block && !replica->data) return;
    if (replica->block)
        tg_gpu_block_give_back(node, replica->block);
    else
        tg_host_block_give_back(replica->data, replica->bytes);
    tg_count_allocation(node, -(int64_t)replica->bytes);
    replica->data = NULL;
    replica->block = NULL;
}

/* StarPU may evict a tile by handing its memory straight to another of the same size. */
static void reuse_on_node(void *interface, const void *evicted, unsigned node) {
    tg_replica *replica = interface;
    replica->data = ((const tg_replica *)evicted)->data;
    replica->block = ((const tg_replica *)evicted)->block;
    if (replica->block) tg_gpu_block_pass_on(node, replica->block, owner_of(replica));
}

static void register_replicas(starpu_data_handle_t handle, int home_node, void *interface) {
    (void)home_node;
    tg_replica empty = *(tg_replica *)interface;
    empty.handle = handle;
    for (unsigned node = 0; node < STARPU_MAXNODES; node++)
        *(tg_replica *)starpu_data_get_interface_on_node(handle, node) = empty;
}

/* A content is kept in the place that StarPU has in each handle for a pointer of ours. */
typedef union {
    void *pointer;
    tg_content content;
} user_data;
_Static_assert(sizeof(tg_content) == sizeof(void *), "a content must fit in a pointer");

static pthread_mutex_t contents_lock = PTHREAD_MUTEX_INITIALIZER;

tg_content tg_content_in(starpu_data_handle_t handle) {
    pthread_mutex_lock(&contents_lock);
    user_data held = {starpu_data_get_user_data(handle)};
    pthread_mutex_unlock(&contents_lock);
    return held.content;
}

void tg_renew_content(starpu_data_handle_t handle, tg_content content, int64_t oldest_kept) {
    pthread_mutex_lock(&contents_lock);
    user_data held = {starpu_data_get_user_data(handle)};
    if (tg_access_of(held.content).task < oldest_kept)
        starpu_data_set_user_data(handle, (user_data){.content = content}.pointer);
    pthread_mutex_unlock(&contents_lock);
}

void tg_set_content(starpu_data_handle_t handle, tg_content content) {
    tg_renew_content(handle, content, INT64_MAX);
}

/* On `stream` if there is one, and otherwise as StarPU sees fit. */
static int copy_replica(const tg_replica *from, unsigned from_node, const tg_replica *to,
                        unsigned to_node, void *stream, void *async_data) {
    tg_begin_copy(from_node, to_node, stream);
    void *source = tg_data_of(from), *target = tg_data_of(to);
    if (!source || !target) {
        tg_end_copy(from_node, to_node);
        return 0;
    }
    starpu_interface_data_copy(from_node, to_node, from->bytes);
    bool is_traced = tg_journal_is_open();
    /* The stream of a copy between two GPUs is the receiver's. */
    int gpu = starpu_memory_node_get_devid(
        starpu_node_get_kind(to_node) == STARPU_CUDA_RAM ? to_node : from_node);
    tg_stamp start = is_traced ? tg_take_stamp(gpu, stream) : (tg_stamp){0};
    int result = stream ? tg_gpu_copy(source, from_node, target, to_node, from->bytes, stream)
                        : starpu_interface_copy((uintptr_t)source, 0, from_node, (uintptr_t)target,
                                                0, to_node, from->bytes, async_data);
    tg_end_copy(from_node, to_node);
    if (is_traced)
        tg_journal_add((tg_entry){.kind = TG_ENTRY_TRANSFER,
                                  .start = start,
                                  .end = tg_take_stamp(gpu, stream),
                                  .from = from_node,
                                  .to = to_node,
                                  .amount = (int64_t)from->bytes,
                                  .content = tg_content_in(from->handle)});
    return result;
}

static int copy_anyhow(void *from, unsigned from_node, void *to, unsigned to_node,
                       void *async_data) {
    return copy_replica(from, from_node, to, to_node, NULL, async_data);
}

#ifdef STARPU_USE_CUDA
/* Only this kind of method is told the stream, which a trace needs to time the copy. */
static int copy_on_stream(void *from, unsigned from_node, void *to, unsigned to_node,
                          starpu_cudaStream_t stream) {
    return copy_replica(from, from_node, to, to_node, stream, NULL);
}
#endif

const tg_replica *tg_host_replica(starpu_data_handle_t handle) {
    return starpu_data_get_interface_on_node(handle, STARPU_MAIN_RAM);
}

static size_t size_of(starpu_data_handle_t handle) {
    return tg_host_replica(handle)->bytes;
}

static uint32_t footprint_of(starpu_data_handle_t handle) {
    size_t bytes = size_of(handle);
    return starpu_hash_crc32c_be_n(&bytes, sizeof bytes, 0);
}

static int same_size(void *a, void *b) {
    return ((tg_replica *)a)->bytes == ((tg_replica *)b)->bytes;
}

static const struct starpu_data_copy_methods copy_methods = {.any_to_any = copy_anyhow,
#ifdef STARPU_USE_CUDA
                                                             .ram_to_cuda_async = copy_on_stream,
                                                             .cuda_to_ram_async = copy_on_stream,
                                                             .cuda_to_cuda_async = copy_on_stream
#endif
};

static struct starpu_data_interface_ops operations = {
    .register_data_handle = register_replicas,
    .allocate_data_on_node = allocate_on_node,
    .free_data_on_node = free_on_node,
    .reuse_data_on_node = reuse_on_node,
    .copy_methods = &copy_methods,
    .get_size = size_of,
    .footprint = footprint_of,
    .compare = same_size,
    .interfaceid = STARPU_UNKNOWN_INTERFACE_ID,
    .interface_size = sizeof(tg_replica),
    .dontcache = 1, /* the pool keeps what is worth keeping */
    .name = "tilegrad",
};

void tg_tile_interface_start(void) {
    shortage.failing_since = 0;
}

starpu_data_handle_t tg_register_tile(int64_t bytes, bool is_scratch) {
    /* One id for the whole process: StarPU never reuses them, and overruns its table of
     * interfaces when the first that it sees after a restart has a high one. */
    if (operations.interfaceid == STARPU_UNKNOWN_INTERFACE_ID)
        operations.interfaceid = starpu_data_interface_get_next_id();
    static int64_t made;
    starpu_data_handle_t handle;
    starpu_data_register(
        &handle, -1,
        &(tg_replica){.bytes = (size_t)bytes, .is_scratch = is_scratch, .number = made++},
        &operations);
    return handle;
}
