/* Starting SimGrid on the assumed machine, and running the program as its first thread. */
#include "simulation/simgrid/world.h"

#include "io/file.h"
#include "runtime/api/realize.h"
#include "runtime/platform/wait.h"
#include "simulation/simgrid/redirect.h"

#include <math.h>
#include <simgrid/actor.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define SHORTEST_POLL_SECONDS 100e-6
/* A simulation in which nothing has run for this long has hung. The runtime gives up on a stalled
 * allocation sooner, so that its message, which names the cause, comes first. */
#define STALL_SECONDS 30.0

/* StarPU's own main, which starts SimGrid and then calls our starpu_main as a simulated thread. It
 * has this name from cmake/starpu/patches/5-simgrid-main.patch. */
int starpu_simgrid_main(int argc, char **argv);
int starpu_main(int argc, char **argv);
void _starpu_simgrid_get_platform_path(int version, char *path, size_t size);

REDIRECT(_starpu_simgrid_get_platform_path);

static struct {
    int (*program)(void *context);
    void *context;
    FILE *platform;
    int result;
    bool has_ended;
} simulation;

/* StarPU would read the platform from its folder of models. Ours is a file in memory. */
void INSTEAD_OF(_starpu_simgrid_get_platform_path)(int version, char *path, size_t size) {
    (void)version;
    snprintf(path, size, "/proc/self/fd/%d", fileno(simulation.platform));
}

/* A real GPU worker polls while it is idle, which is how it retries an allocation that failed. A
 * simulated one sleeps, so this thread wakes it, less often the longer it has been idle. The thread
 * also ends a simulation that has hung. */
static void *watch(void *unused) {
    (void)unused;
    const tg_hardware *hardware = &tg_assumed()->hardware;
    double woken_at[TG_MAX_GPUS] = {0};
    while (!simulation.has_ended) {
        double now = tg_now();
        double last_busy = tg_cores_busy_until();
        double sleep = 1;
        for (int gpu = 0; gpu < hardware->gpu_count; gpu++) {
            double busy_until = tg_gpu_busy_until(gpu);
            last_busy = fmax(last_busy, busy_until);
            double due = fmax(busy_until, 2 * woken_at[gpu] - busy_until) + SHORTEST_POLL_SECONDS;
            sleep = fmin(sleep, fmax(due - now, SHORTEST_POLL_SECONDS));
            if (due > now || !tg_can_realize()) continue;
            woken_at[gpu] = now;
            starpu_wake_worker_no_relax(starpu_worker_get_by_devid(STARPU_CUDA_WORKER, gpu));
        }
        if (now - last_busy > STALL_SECONDS) {
            /* The program's thread is waiting inside StarPU, and cannot be given an error. */
            fputs("tilegrad simulate: the step hangs: tasks are waiting, and no worker runs any\n",
                  stderr);
            _exit(EXIT_FAILURE);
        }
        tg_spend(sleep);
    }
    return NULL;
}

int starpu_main(int argc, char **argv) {
    (void)argc, (void)argv;
    starpu_pthread_t watcher;
    tg_gpus_start();
    starpu_pthread_create(&watcher, NULL, watch, NULL);
    simulation.result = simulation.program(simulation.context);
    simulation.has_ended = true;
    return 0;
}

/* Makes hwloc report the simulated machine's cores and caches, so that workers are bound, and find
 * their neighbours, as they would on that machine. */
static void show_cores_to_hwloc(const tg_processor *cpu) {
    int64_t per_cache = tg_min64((int64_t)cpu->cores_per_cache, (int64_t)cpu->count);
    char tree[64];
    snprintf(tree, sizeof tree, "pack:1 l3:%d core:%d pu:1",
             (int)tg_ceil_div((int64_t)cpu->count, per_cache), (int)per_cache);
    setenv("HWLOC_SYNTHETIC", tree, 1);
}

int tg_simulate(int argc, char **argv, int (*program)(void *context), void *context) {
    (void)argc;
    const tg_hardware *hardware = &tg_assumed()->hardware;
    simulation.program = program;
    simulation.context = context;
    simulation.result = -1;
    simulation.platform = fdopen(memfd_create("platform", MFD_CLOEXEC), "w");
    if (simulation.platform) tg_write_platform(hardware, simulation.platform);
    if (!simulation.platform || fflush(simulation.platform) != 0) {
        tg_raise_errno("write", "the platform for SimGrid");
    } else if (tg_cores_start()) {
        show_cores_to_hwloc(&hardware->cpu);
        tg_drivers_start();
        starpu_simgrid_main(2, (char *[]){argv[0], "--log=root.threshold:warning", NULL});
        tg_cores_stop();
    }
    if (simulation.platform) fclose(simulation.platform);
    return simulation.result;
}
