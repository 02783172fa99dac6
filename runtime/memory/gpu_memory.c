#include "runtime/memory/gpu_memory.h"

#include "runtime/base/testing.h"
#include "runtime/memory/host_memory.h"
#include "runtime/platform/gpu/gpu.h"
#include "runtime/platform/journal.h"
#include "runtime/platform/outcome.h"
#include "runtime/platform/this_machine.h"
#include "runtime/platform/wait.h"

#include <stdlib.h>

/* A launch takes about as long as it takes to copy this many bytes within a card, and this many to
 * the host and back. */
enum { WORTH_A_LAUNCH = 4 << 20, WORTH_THE_HOST = 32 << 10 };

typedef struct {
    tg_monitor monitor;
    /* Points into the machine, since resuming a run may change the limit. NULL for the host. */
    const tg_device *gpu;
    tg_slabs slabs;
    int64_t wanted;                    /* the most that a plan or the slabs have had */
    void *streams_to[STARPU_MAXNODES]; /* on which other cards copy from this one */
    bool has_merged;
} card;

static card cards[STARPU_MAXNODES];

static unsigned node_of(const card *own) {
    return (unsigned)(own - cards);
}

static int cuda_number_of(const card *own) {
    return starpu_memory_node_get_devid(node_of(own));
}

void tg_gpu_memory_start(void) {
    for (unsigned worker = 0; worker < starpu_worker_get_count(); worker++) {
        if (starpu_worker_get_type((int)worker) != STARPU_CUDA_WORKER) continue;
        card *own = &cards[starpu_worker_get_memory_node(worker)];
        *own = (card){.gpu = &tg_this_machine()->devices[tg_device_of_worker((int)worker)]};
        tg_monitor_init(&own->monitor);
    }
}

static bool add_slab(card *own, int64_t bytes) {
    double start = tg_now();
    tg_slab *slab = malloc(sizeof *slab);
    void *memory = slab ? tg_gpu_allocate(cuda_number_of(own), (size_t)bytes) : NULL;
    if (!memory) {
        free(slab);
        return false;
    }
    tg_add_slab(&own->slabs, slab, memory, bytes);
    own->wanted = tg_max64(own->wanted, own->slabs.bytes);
    tg_journal_allocation(node_of(own), bytes, start);
    return true;
}

static void free_empty_slabs(card *own) {
    for (tg_slab *slab = own->slabs.first, *next; slab; slab = next) {
        next = slab->next;
        if (slab->used > 0) continue;
        double start = tg_now();
        tg_remove_slab(&own->slabs, slab);
        tg_gpu_free(cuda_number_of(own), slab->start.address);
        tg_journal_allocation(node_of(own), -slab->bytes, start);
        free(slab);
    }
}

void tg_gpu_memory_stop(void) {
    for (card *own = cards; own < cards + STARPU_MAXNODES; own++) {
        if (!own->gpu) continue;
        free_empty_slabs(own);
        tg_monitor_destroy(&own->monitor);
        own->gpu = NULL;
    }
}

void tg_gpu_memory_expect(const int64_t *bytes) {
    for (card *own = cards; own < cards + STARPU_MAXNODES; own++) {
        if (!own->gpu) continue;
        tg_monitor_enter(&own->monitor);
        int place = tg_place_among_own((int)(own->gpu - tg_this_machine()->devices));
        own->wanted = tg_max64(own->wanted, bytes[place]);
        tg_monitor_leave(&own->monitor);
    }
}

/* Adds a slab of at least `least` bytes, if the limit and the card allow. Growing by an eighth or
 * more keeps the slabs few. A remainder of under a quarter of the limit is taken along, since as a
 * slab of its own it would be too small for the largest blocks. */
static bool grow(card *own, int64_t least) {
    int64_t limit = own->gpu->memory / TG_ALIGNMENT * TG_ALIGNMENT;
    int64_t room = limit - own->slabs.bytes;
    if (least > room) return false;
    int64_t bytes = tg_max64(least, tg_max64(own->wanted - own->slabs.bytes, own->slabs.bytes / 8));
    if (room - bytes < limit / 4) bytes = room;
    if (tg_testing.separates_blocks) bytes = least;
    /* Another process may have taken part of the card since the limit was set. */
    for (; bytes > least; bytes -= bytes / 4)
        if (add_slab(own, tg_round_up(bytes, TG_ALIGNMENT))) return true;
    return add_slab(own, least);
}

static void wait_until_unused(card *own) {
    tg_gpu_wait(cuda_number_of(own), own->streams_to, STARPU_MAXNODES);
}

/* One copy must not overlap itself, so a block that moves by less than its length goes in pieces.
 * They are as long as that distance, or else pass through a gap or the host, if that makes far
 * fewer of them. */
static void move_bytes(void *context, tg_block_move move) {
    int gpu = cuda_number_of(context);
    int64_t piece = llabs((intptr_t)move.from - (intptr_t)move.to);
    char *through = NULL, *on_host = NULL;
    if (piece < tg_min64(move.bytes, WORTH_A_LAUNCH) && move.spare_bytes > 2 * piece) {
        through = move.spare;
        piece = move.spare_bytes;
    }
    if (piece < tg_min64(move.bytes, WORTH_THE_HOST) && (on_host = malloc(WORTH_A_LAUNCH))) {
        through = on_host;
        piece = WORTH_A_LAUNCH;
    }
    for (int64_t done = 0; done < move.bytes; done += piece) {
        size_t length = (size_t)tg_min64(piece, move.bytes - done);
        if (through)
            tg_gpu_copy_in_turn(gpu, through, move.from + done, length,
                                on_host ? TG_TO_HOST : TG_WITHIN_CARD);
        tg_gpu_copy_in_turn(gpu, move.to + done, through ? through : move.from + done, length,
                            on_host ? TG_FROM_HOST : TG_WITHIN_CARD);
    }
    free(on_host);
}

/* StarPU would evict only what no kernel or copy is using. A copy that another card is about to
 * start waits in tg_begin_copy. */
static bool is_idle(void *context, const tg_gpu_block *block) {
    return block->owner && starpu_data_can_evict(block->owner, node_of(context), STARPU_FETCH);
}

/* If moving idle blocks will do, the card's kernels and copies go on meanwhile. */
static tg_gpu_block *compact(card *own, int64_t bytes) {
    if (own->slabs.used + bytes > own->slabs.bytes) return NULL;
    double start = tg_now();
    tg_gpu_block *before =
        tg_make_gap(&own->slabs, bytes, &(tg_block_mover){is_idle, move_bytes, own});
    if (!before) {
        wait_until_unused(own);
        before = tg_make_gap(&own->slabs, bytes, &(tg_block_mover){NULL, move_bytes, own});
    }
    tg_gpu_finish_copies_in_turn(cuda_number_of(own));
    tg_journal_allocation(node_of(own), 0, start);
    return before;
}

/* Copies the blocks to the host, one after another, and takes them out of their slabs. Returns them
 * as a list, from the last to the first. */
static tg_gpu_block *move_out(card *own, char *on_host) {
    tg_gpu_block *moved = NULL;
    for (tg_slab *slab = own->slabs.first; slab; slab = slab->next)
        for (tg_gpu_block *block; (block = slab->start.next); moved = block) {
            tg_gpu_copy_in_turn(cuda_number_of(own), on_host, block->address, (size_t)block->bytes,
                                TG_TO_HOST);
            tg_remove_block(&own->slabs, block);
            *block = (tg_gpu_block){
                .address = on_host, .bytes = block->bytes, .owner = block->owner, .next = moved};
            on_host += block->bytes;
        }
    return moved;
}

/* Replaces the slabs by one that is as large as the limit. The card
 * may not have room for both, so the blocks wait on the host. */
static void merge_slabs(card *own) {
    int64_t used = own->slabs.used;
    char *on_host = malloc((size_t)used);
    if (!on_host) return;
    own->has_merged = true;
    wait_until_unused(own);
    tg_gpu_block *moved = move_out(own, on_host);
    free_empty_slabs(own);
    own->wanted = own->gpu->memory;
    bool has_slab = grow(own, used);
    if (!has_slab)
        tg_fail_for_good(TG_ERROR_MEMORY,
                         "out of memory: another process has taken the memory of a GPU");
    for (tg_gpu_block *block = moved; block; block = moved) {
        moved = block->next;
        const char *content = block->address;
        block->address = NULL;
        if (!has_slab) continue;
        tg_insert_block(&own->slabs, own->slabs.with_gaps, block);
        tg_gpu_copy_in_turn(cuda_number_of(own), block->address, content, (size_t)block->bytes,
                            TG_FROM_HOST);
    }
    tg_gpu_finish_copies_in_turn(cuda_number_of(own));
    free(on_host);
}

/* Returns the block that a gap of `bytes` follows, or NULL. The ways to one are tried from the
 * cheapest on. Only the card's own worker may move blocks, since it is then in no kernel. */
static tg_gpu_block *find_room(card *own, int64_t bytes, bool is_last_resort) {
    if (own->slabs.used + bytes > own->gpu->memory) return NULL;
    tg_gpu_block *before = tg_best_gap(&own->slabs, bytes);
    if (before) return before;
    free_empty_slabs(own);
    if (grow(own, bytes)) return &own->slabs.first->start;
    if (starpu_worker_get_id() < 0 || starpu_worker_get_local_memory_node() != node_of(own))
        return NULL;
    before = compact(own, bytes);
    /* If the limit had room for another slab, it was the card that refused. */
    bool merging_helps = !own->has_merged && own->slabs.bytes + bytes > own->gpu->memory;
    if (before || !merging_helps || !(is_last_resort || tg_host_has_room(own->slabs.used)))
        return before;
    merge_slabs(own);
    return tg_best_gap(&own->slabs, bytes);
}

/* StarPU is told of each block, since its policies may ask how full a memory is. */
tg_gpu_block *tg_gpu_block_take(unsigned node, int64_t bytes, void *handle, bool is_last_resort) {
    card *own = &cards[node];
    bytes = tg_round_up(bytes, TG_ALIGNMENT);
    tg_gpu_block *block = malloc(sizeof *block);
    if (!block) return NULL;
    *block = (tg_gpu_block){.bytes = bytes, .owner = handle};
    tg_monitor_enter(&own->monitor);
    tg_gpu_block *before = find_room(own, bytes, is_last_resort);
    if (before) tg_insert_block(&own->slabs, before, block);
    tg_monitor_leave(&own->monitor);
    if (!before) {
        free(block);
        return NULL;
    }
    starpu_memory_allocate(node, (size_t)bytes, STARPU_MEMORY_OVERFLOW);
    return block;
}

void tg_gpu_block_give_back(unsigned node, tg_gpu_block *block) {
    tg_monitor_enter(&cards[node].monitor);
    if (block->slab) tg_remove_block(&cards[node].slabs, block);
    tg_monitor_leave(&cards[node].monitor);
    starpu_memory_deallocate(node, (size_t)block->bytes);
    free(block);
}

void tg_gpu_block_pass_on(unsigned node, tg_gpu_block *block, void *handle) {
    tg_monitor_enter(&cards[node].monitor);
    block->owner = handle;
    tg_monitor_leave(&cards[node].monitor);
}

/* The lower node is always locked first, so that opposite copies cannot deadlock. */
void tg_begin_copy(unsigned from, unsigned to, void *stream) {
    card *lower = &cards[from < to ? from : to], *higher = &cards[from < to ? to : from];
    if (lower->gpu) tg_monitor_enter(&lower->monitor);
    if (higher->gpu) tg_monitor_enter(&higher->monitor);
    if (lower->gpu && higher->gpu && stream) cards[from].streams_to[to] = stream;
}

void tg_end_copy(unsigned from, unsigned to) {
    if (cards[from].gpu) tg_monitor_leave(&cards[from].monitor);
    if (cards[to].gpu) tg_monitor_leave(&cards[to].monitor);
}
