/* Simulated GPUs. A worker launches kernels and copies, which costs it time, and goes on while the
 * card runs them. StarPU and SimGrid move the copies over the links, one at a time for each pair of
 * memories. */
#include "simulation/simgrid/world.h"

#include "runtime/platform/gpu/gpu.h"
#include "runtime/platform/journal.h"
#include "runtime/platform/this_machine.h"
#include "runtime/platform/wait.h"
#include "simulation/effort.h"
#include "simulation/simgrid/redirect.h"

#include <math.h>
#include <simgrid/host.h>
#include <stdlib.h>

struct _starpu_data_request;
int _starpu_simgrid_transfer(size_t bytes, unsigned from, unsigned to,
                             struct _starpu_data_request *request);

REDIRECT(_starpu_simgrid_transfer);
REDIRECT(sg_host_sendto);
REDIRECT(tg_take_stamp);
REDIRECT(tg_gpu_allocate);
REDIRECT(tg_gpu_free);
REDIRECT(tg_gpu_wait);
REDIRECT(tg_gpu_copy_in_turn);
REDIRECT(tg_gpu_finish_copies_in_turn);

/* StarPU's figures for cudaMalloc and cudaFree, in seconds. */
static const double ALLOCATING = 175e-6, FREEING = 750e-6;

typedef struct {
    double stream_ends_at;
    double copies_in_turn_end_at;
    int copies; /* to or from it, under way */
    double last_copy_ended_at;
} card;

static card cards[TG_MAX_GPUS];
static tg_monitor copies_changed;
static bool is_allocator_instant; /* allocating, freeing and compacting take no time */

void tg_gpus_start(void) {
    tg_monitor_init(&copies_changed);
    is_allocator_instant = starpu_getenv_number_default("STARPU_SIMGRID_CUDA_MALLOC_COST", 1) == 0;
}

/* -1 unless the caller is a GPU's worker. */
static int own_gpu(void) {
    int worker = starpu_worker_get_id();
    bool is_gpu = worker >= 0 && starpu_worker_get_type(worker) == STARPU_CUDA_WORKER;
    return is_gpu ? starpu_worker_get_devid(worker) : -1;
}

double tg_stream_ends_at(int gpu) {
    return fmax(cards[gpu].stream_ends_at, tg_now());
}

double tg_gpu_busy_until(int gpu) {
    const card *own = &cards[gpu];
    return own->copies > 0 ? tg_now() : fmax(own->stream_ends_at, own->last_copy_ended_at);
}

void tg_launch_on_gpu(const tg_call *call, const tg_plan_call *planned, double noise) {
    int gpu = own_gpu();
    const tg_processor *processor = &tg_assumed()->hardware.gpus[gpu];
    tg_account account;
    tg_account_as_run(planned, &(tg_device){.kind = TG_DEVICE_CUDA}, call, &account);
    double factor = noise * tg_bias_of_call(processor, planned);
    /* The card starts each launch once the host has made it, and has ended the one before. */
    double made_at = tg_now(), ends_at = cards[gpu].stream_ends_at;
    for (int i = 0; i < account.count; i++) {
        double time = factor * tg_launch_time(processor, &account.launches[i], call->tf32);
        for (int64_t r = 0; r < account.launches[i].repeats; r++) {
            made_at += processor->launch_time;
            ends_at = fmax(ends_at, made_at) + time;
        }
    }
    tg_spend(made_at - tg_now());
    cards[gpu].stream_ends_at = ends_at;
}

tg_stamp INSTEAD_OF(tg_take_stamp)(int gpu, void *stream) {
    (void)stream;
    return (tg_stamp){.time = own_gpu() < 0 ? tg_now() : tg_stream_ends_at(own_gpu()), .gpu = gpu};
}

/* Starting a copy costs the worker two launches: the copy, and the event that tells of its end. */
int INSTEAD_OF(_starpu_simgrid_transfer)(size_t bytes, unsigned from, unsigned to,
                                         struct _starpu_data_request *request) {
    if (own_gpu() >= 0) tg_spend(2 * tg_assumed()->hardware.gpus[own_gpu()].launch_time);
    if (bytes > 0) tg_queue_copied_tile(from, to);
    return ORIGINAL(_starpu_simgrid_transfer)(bytes, from, to, request);
}

/* Each memory is a host to SimGrid. If this one is a GPU's, adds `change` to its copies under way.
 * Returns StarPU's number for the memory. */
static unsigned count_copy(sg_host_t host, int change) {
    const char *name = sg_host_get_name(host);
    if (strncmp(name, "CUDA", 4) != 0) return STARPU_MAIN_RAM;
    int gpu = (int)strtol(name + 4, NULL, 10);
    cards[gpu].copies += change;
    cards[gpu].last_copy_ended_at = tg_now();
    return starpu_worker_get_memory_node(
        (unsigned)starpu_worker_get_by_devid(STARPU_CUDA_WORKER, gpu));
}

/* SimGrid moves each copy's bytes with this call, so copies are counted and traced here. Real
 * copies are traced by our data interface, whose copy method a simulating StarPU never calls. */
void INSTEAD_OF(sg_host_sendto)(sg_host_t from, sg_host_t to, double bytes) {
    tg_entry entry = {.kind = TG_ENTRY_TRANSFER,
                      .start.time = tg_now(),
                      .from = count_copy(from, +1),
                      .to = count_copy(to, +1),
                      .amount = (int64_t)bytes};
    entry.content = tg_next_copied_tile(entry.from, entry.to);
    ORIGINAL(sg_host_sendto)(from, to, bytes);
    count_copy(from, -1);
    count_copy(to, -1);
    tg_monitor_wake(&copies_changed);
    entry.end.time = tg_now();
    if (tg_journal_is_open()) tg_journal_add(entry);
}

/* No kernel or copy touches the memory, so its address is made up. */
void *INSTEAD_OF(tg_gpu_allocate)(int gpu, size_t bytes) {
    (void)gpu;
    static uintptr_t next = TG_ALIGNMENT;
    if (!is_allocator_instant) tg_spend(ALLOCATING);
    next += bytes;
    return (void *)(next - bytes);
}

void INSTEAD_OF(tg_gpu_wait)(int gpu, void *const *streams, int count) {
    (void)streams, (void)count;
    if (is_allocator_instant) return;
    tg_spend(tg_stream_ends_at(gpu) - tg_now());
    tg_monitor_enter(&copies_changed);
    while (cards[gpu].copies > 0) tg_monitor_wait(&copies_changed);
    tg_monitor_leave(&copies_changed);
}

void INSTEAD_OF(tg_gpu_free)(int gpu, void *memory) {
    (void)memory;
    if (!is_allocator_instant) tg_spend(FREEING);
    INSTEAD_OF(tg_gpu_wait)(gpu, NULL, 0);
}

/* Such a copy runs beside the kernels, but takes the memory's whole rate, and so delays them. */
void INSTEAD_OF(tg_gpu_copy_in_turn)(int gpu, void *to, const void *from, size_t bytes,
                                     tg_copy_direction direction) {
    (void)to, (void)from;
    if (is_allocator_instant) return;
    const tg_device *device = &tg_this_machine()->devices[gpu];
    double rate = direction == TG_WITHIN_CARD ? device->memory_rate / 2 : device->host_rate;
    tg_spend(device->launch_time);
    card *own = &cards[gpu];
    own->stream_ends_at = tg_stream_ends_at(gpu) + (double)bytes / rate;
    own->copies_in_turn_end_at = fmax(own->copies_in_turn_end_at, tg_now()) + (double)bytes / rate;
}

void INSTEAD_OF(tg_gpu_finish_copies_in_turn)(int gpu) {
    tg_spend(fmax(cards[gpu].copies_in_turn_end_at - tg_now(), 0));
}
