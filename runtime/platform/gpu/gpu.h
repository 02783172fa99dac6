/* The runtime's few dealings with CUDA. A build without it has no GPUs, and says so. */
#ifndef TG_RUNTIME_PLATFORM_GPU_GPU_H
#define TG_RUNTIME_PLATFORM_GPU_GPU_H

#include "runtime/ir/machine.h"
#include "runtime/platform/gpu/data_sheets.h"

#include <stdbool.h>
#include <stddef.h>
#include <tilegrad/base.h>

/* The CUDA libraries of this build, with their versions. */
const char *tg_gpu_libraries(void);

/* How many GPUs StarPU will see, usable or not. */
int tg_gpu_visible_count(void);

/* How many GPUs we can use. If none, `reason` says why. Creates no CUDA context. */
int tg_gpu_count(char *reason, size_t size);

/* Describes the nth usable GPU, as if it were idle and alone. The device's `index` is CUDA's number
 * for it. */
void tg_gpu_describe(int nth, tg_device *device, char *text, size_t size);
tg_data_sheet tg_gpu_data_sheet(const tg_device *gpu);

/* Sets the rates of the links of GPUs that work together, and says whether NVLink joins every
 * pair. */
bool tg_gpu_describe_links(tg_device *gpus, int count);

/* The bytes that are free on the card. To ask, it makes a CUDA context there, and makes that the
 * calling thread's. */
int64_t tg_gpu_free_memory(const tg_device *gpu);

/* A number for the nth usable GPU that is the same in every process, whatever CUDA's number for the
 * card is there. */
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

/* These act on the calling worker's stream. tg_gpu_finish_stream waits for it, and does nothing on
 * a CPU worker. tg_gpu_fill is a memset, with which tests poison new buffers. */
void *tg_gpu_stream(void);
void tg_gpu_finish_stream(void);
void tg_gpu_fill(void *data, int byte, size_t bytes);

/* The next five take CUDA's number for the card, and make it the calling thread's. The first gives
 * NULL if the card has no room. */
void *tg_gpu_allocate(int gpu, size_t bytes);
void tg_gpu_free(int gpu, void *memory);

/* Waits for all of the card's work, and for those of these streams of other cards that are not
 * NULL. */
void tg_gpu_wait(int gpu, void *const *streams, int count);

/* Such copies run in the order of the calls, but are not ordered with the workers' streams. The
 * host's side of one is done with when it returns. */
typedef enum { TG_WITHIN_CARD, TG_TO_HOST, TG_FROM_HOST } tg_copy_direction;
void tg_gpu_copy_in_turn(int gpu, void *to, const void *from, size_t bytes,
                         tg_copy_direction direction);
void tg_gpu_finish_copies_in_turn(int gpu);

/* Copies between two of StarPU's memory nodes, of which at least one is a GPU's. Returns -EAGAIN if
 * the copy is still under way. */
int tg_gpu_copy(void *from, unsigned from_node, void *to, unsigned to_node, size_t bytes,
                void *stream);

#endif
