/* The memory under the tiles. A GPU's stays within its limit, so that StarPU evicts before the card
 * is full. Where GPUs are about, freed blocks are kept for the next tile of their size: CUDA's own
 * allocations, pinned ones included, are slow and stop every stream. Any thread may call these. */
#ifndef TG_RUNTIME_MEMORY_BLOCKS_H
#define TG_RUNTIME_MEMORY_BLOCKS_H

#include <stddef.h>
#include <stdint.h>

/* Once StarPU has started, and before it stops. */
void tg_blocks_start(void);
void tg_blocks_stop(void);

/* On one of StarPU's memory nodes; `bytes` is a size class. NULL if there is no room. `size` is the
 * block's own, which may be larger. */
void *tg_block_take(unsigned node, size_t bytes, size_t *size);
void tg_block_give_back(unsigned node, void *block, size_t bytes, size_t size);

/* Counts a worker's workspace against the limit, or with a negative size no longer. It cannot wait
 * for room, so it is never refused: later tiles find less. */
void tg_blocks_count_workspace(unsigned node, int64_t bytes);

/* For memory just allocated on a memory node; does nothing off the host. */
void tg_ask_for_huge_pages(unsigned node, void *data, size_t bytes);

#endif
