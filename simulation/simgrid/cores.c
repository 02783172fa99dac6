/* Simulated CPU cores. They share the bandwidth of the host's memory. When every core has a worker,
 * the thread that submits tasks also takes its time away from one of them. */
#include "simulation/simgrid/world.h"

#include "runtime/platform/wait.h"
#include "simulation/caches.h"
#include "simulation/effort.h"

#include <math.h>
#include <simgrid/actor.h>
#include <stdlib.h>

static tg_caches *caches;
static int cores_running;
static double last_busy;
/* Time that the submitting thread has spent on a worker's core. The next kernel is delayed by it.
 */
static double time_taken_by_host;

/* The cores that are reading from memory, each a stream. All get the same rate, so one running
 * total of the bytes per stream tells how far each has come since it joined. */
static struct {
    int streams;
    double bytes_each;
    double counted_until;
} memory;

bool tg_cores_start(void) {
    const tg_processor *cpu = &tg_assumed()->hardware.cpu;
    caches = tg_caches_new(tg_cache_count(cpu), cpu->cache_bytes);
    return caches != NULL;
}

void tg_cores_stop(void) {
    free(caches);
}

void tg_spend(double seconds) {
    /* A shorter time is below the precision of SimGrid's clock. */
    if (seconds >= 2e-9) sg_actor_sleep_for(seconds);
}

double tg_cores_busy_until(void) {
    return cores_running > 0 ? tg_now() : last_busy;
}

static double stream_rate(const tg_processor *cpu) {
    return fmin(cpu->core_memory_rate, cpu->memory_rate / fmax(memory.streams, 1));
}

static double streamed_so_far(const tg_processor *cpu) {
    memory.bytes_each += (tg_now() - memory.counted_until) * stream_rate(cpu);
    memory.counted_until = tg_now();
    return memory.bytes_each;
}

/* Lets the time pass in which a core reads that many bytes. Its rate changes as other cores start
 * and finish, so it sleeps for half of the expected time and looks again, until little is left. */
static void stream(const tg_processor *cpu, double bytes) {
    const double short_time = 10e-6;
    double end = streamed_so_far(cpu) + bytes;
    memory.streams++;
    for (bool is_last = false; !is_last;) {
        double left = end - streamed_so_far(cpu);
        double time = left / stream_rate(cpu);
        is_last = time < short_time || left < bytes / 8;
        tg_spend(is_last ? time : time / 2);
    }
    streamed_so_far(cpu);
    memory.streams--;
}

void tg_run_on_core(const tg_call *call, const tg_plan_call *planned, double noise) {
    const tg_processor *cpu = &tg_assumed()->hardware.cpu;
    const void *buffers[TG_MAX_INPUTS + TG_MAX_OUTPUTS];
    for (int k = 0; k < call->input_count + call->output_count; k++) {
        const tg_view *view =
            k < call->input_count ? &call->inputs[k] : &call->outputs[k - call->input_count];
        buffers[k] = view->data ? (const char *)view->data - planned->operands[k].offset : NULL;
    }
    int cache = starpu_worker_get_bindid(starpu_worker_get_id()) / (int)cpu->cores_per_cache;
    tg_effort effort = tg_effort_of(planned);
    effort.cold_bytes = effort.passes * tg_cold_bytes(caches, cache % tg_cache_count(cpu), planned,
                                                      effort.skipped_bytes, buffers);
    double factor = noise * tg_bias_of_call(cpu, planned);
    double time = factor * tg_effort_time(cpu, &effort) + time_taken_by_host;
    time_taken_by_host = 0;

    /* A stated time includes the waits for memory, and a stated efficiency applies to them too. */
    factor = effort.speed.seconds > 0 ? 0 : tg_time_at_speed(effort.speed, factor);
    /* A factor above 1 makes the op wait longer for its bytes. That extra wait is not a stream, so
     * that it takes no more bandwidth from the other cores. */
    double shared = fmin(factor, 1) * effort.cold_bytes;
    cores_running++;
    if (shared > 0) stream(cpu, shared);
    tg_spend(time + (factor * effort.cold_bytes - shared) / cpu->core_memory_rate);
    cores_running--;
    last_busy = tg_now();
}

void tg_work_on_host(double seconds) {
    const tg_hardware *hardware = &tg_assumed()->hardware;
    if (cores_running + hardware->gpu_count >= hardware->cpu.count) time_taken_by_host += seconds;
    tg_spend(seconds);
    last_busy = tg_now();
}
