/* The blocks that hold tiles in the host's memory. Any thread may call these.
 *
 * In a process with GPUs they are pinned, which is slow to do and to undo. So a freed block is kept
 * as a spare for the next tile of its size, and spares are freed only to stay within the limit.
 * Unlike a GPU's blocks, these are each an allocation of their own. Cores may be using any of them
 * at any time, so they could not be moved to close the gaps in a slab. Without GPUs, blocks simply
 * come from StarPU's allocator. */
#ifndef TG_RUNTIME_MEMORY_HOST_MEMORY_H
#define TG_RUNTIME_MEMORY_HOST_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Once StarPU has started, and before it stops. */
void tg_host_memory_start(void);
void tg_host_memory_stop(void);

/* NULL if there is no room. In a process with GPUs, a new block comes from our own call of
 * cudaHostAlloc, in runtime/platform/gpu/guard_cuda.c. With `is_last_resort` the limit may be
 * passed by a tenth, which the host has in reserve, since a job would otherwise end over one
 * eviction too many. */
void *tg_host_block_take(size_t bytes, bool is_last_resort);
void tg_host_block_give_back(void *block, size_t bytes);

/* In a process with GPUs: whether so many more bytes would stay within the limit. */
bool tg_host_has_room(int64_t bytes);

/* Counts a core's workspace against the limit or, if `bytes` is negative, stops counting it. A
 * running kernel cannot wait for room, so this never refuses. Later tiles find less room. */
void tg_host_count_workspace(int64_t bytes);

/* Asks Linux to back newly allocated memory with huge pages. */
void tg_ask_for_huge_pages(void *data, size_t bytes);

#endif
