/* The blocks of memory that hold tiles. Any thread may call these.
 *
 * In a process with GPUs, a freed block is kept as a spare for the next tile of its size, because
 * CUDA's own allocations, pinned ones included, are slow and stop every stream. Each memory node is
 * also held to its limit here, so that StarPU evicts tiles before a card is full. Without GPUs,
 * blocks simply come from StarPU's allocator. */
#ifndef TG_RUNTIME_MEMORY_BLOCKS_H
#define TG_RUNTIME_MEMORY_BLOCKS_H

#include <stddef.h>
#include <stdint.h>

/* Once StarPU has started, and before it stops. */
void tg_blocks_start(void);
void tg_blocks_stop(void);

/* Allocates on one of StarPU's memory nodes, which are the host and each GPU. `bytes` must be a
 * size class (tg_size_class). `size` is set to the block's own size, which may be larger. NULL
 * if there is no room.
 *
 * A new block comes from starpu_malloc_on_node. In a process with GPUs, that ends in our own
 * calls of cudaMalloc and cudaHostAlloc, in runtime/platform/gpu/guard_cuda.c. */
void *tg_block_take(unsigned node, size_t bytes, size_t *size);
void tg_block_give_back(unsigned node, void *block, size_t bytes, size_t size);

/* Counts a worker's workspace against the node's limit or, if `bytes` is negative, stops counting
 * it. A running kernel cannot wait for room, so this never refuses. Later tiles find less room. */
void tg_blocks_count_workspace(unsigned node, int64_t bytes);

/* Asks Linux to back newly allocated memory with huge pages. Does nothing for a GPU's node. */
void tg_ask_for_huge_pages(unsigned node, void *data, size_t bytes);

#endif
