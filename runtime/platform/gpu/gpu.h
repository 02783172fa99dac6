/* The runtime's few dealings with CUDA. A build without it has no GPUs, and says so. */
#ifndef TG_RUNTIME_PLATFORM_GPU_GPU_H
#define TG_RUNTIME_PLATFORM_GPU_GPU_H

#include "runtime/ir/machine.h"

#include <stdbool.h>
#include <stddef.h>
#include <tilegrad/base.h>

/* The CUDA libraries of this build, with their versions. */
const char *tg_gpu_libraries(void);

/* How many GPUs StarPU will see, usable or not. */
int tg_gpu_visible_count(void);

/* How many GPUs we can use. If none, `reason` says why. Creates no CUDA context. */
int tg_gpu_count(char *reason, size_t size);

/* The nth of those, as if it were idle and alone. Its index is CUDA's number for it. */
void tg_gpu_describe(int nth, tg_device *device, char *text, size_t size);

/* Sets their links' rates for working together, and says whether NVLink joins every pair. */
bool tg_gpu_describe_links(tg_device *gpus, int count);

/* Makes a context on the card, and makes that the calling thread's. */
int64_t tg_gpu_free_memory(const tg_device *gpu);

/* The same for one card in every process, whatever its number there. */
uint64_t tg_gpu_identity(int nth);

/* Of the card that CUDA gives this number. */
int tg_gpu_multiprocessors(int gpu);

/* The hardware threads beside the card that CUDA gives this number. False if that is not known. */
struct hwloc_topology;
struct hwloc_bitmap_s;
bool tg_gpu_near_threads(struct hwloc_topology *host, int gpu, struct hwloc_bitmap_s *threads);

/* Makes an error in one of StarPU's own CUDA calls a lasting failure, where StarPU would abort.
 * Called before StarPU starts, with the GPUs that it will drive. Raises an error if there are
 * any, and the calls cannot be redirected. */
tg_status tg_gpu_guard_starpu(const tg_device *gpus, int count);

/* These act on the calling worker's stream. The second does nothing on a CPU worker. */
void *tg_gpu_stream(void);
void tg_gpu_finish_stream(void);
void tg_gpu_fill(void *data, int byte, size_t bytes);

/* Between StarPU's memory nodes, of which one at least is a GPU's. -EAGAIN if it is under way. */
int tg_gpu_copy(void *from, unsigned from_node, void *to, unsigned to_node, size_t bytes,
                void *stream);

#endif
