/* The memory of the GPUs. CUDA's own allocations are slow, and its frees stop every stream. So each
 * card's memory is taken once, in a few slabs (slabs.h) that are as large as the plans need, and
 * tiles are placed within them.
 *
 * Whatever adds up to no more than the card's limit fits. Where the free bytes lie in gaps that are
 * each too small, blocks are moved together. A block's address therefore holds only for the card's
 * own worker while it is in a codelet, and for others between tg_begin_copy and tg_end_copy.
 *
 * A `node` is one of StarPU's memory nodes. Any thread may call these. */
#ifndef TG_RUNTIME_MEMORY_GPU_MEMORY_H
#define TG_RUNTIME_MEMORY_GPU_MEMORY_H

#include "runtime/ir/machine.h"
#include "runtime/memory/slabs.h"

/* Once StarPU has started, and after the last block has been given back. */
void tg_gpu_memory_start(void);
void tg_gpu_memory_stop(void);

/* Tells what work that is going to run needs on each of this rank's GPUs, so that a GPU's next slab
 * has room for all of it. */
void tg_gpu_memory_expect(const int64_t *bytes);

/* `handle` is the tile's, through which StarPU is asked whether the block is in use. With NULL it
 * always counts as in use. Returns NULL if there is no room, so that StarPU evicts something. With
 * `is_last_resort`, even a way of making room that takes the host past its limit for a moment is
 * tried. */
tg_gpu_block *tg_gpu_block_take(unsigned node, int64_t bytes, void *handle, bool is_last_resort);
void tg_gpu_block_pass_on(unsigned node, tg_gpu_block *block, void *handle);
void tg_gpu_block_give_back(unsigned node, tg_gpu_block *block);

/* Keep the blocks of both nodes in place while a copy between them is handed to CUDA, on `stream`
 * if it has one. Either node may be the host's. */
void tg_begin_copy(unsigned from, unsigned to, void *stream);
void tg_end_copy(unsigned from, unsigned to);

#endif
