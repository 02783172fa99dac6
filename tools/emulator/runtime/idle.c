// StarPU's idle workers spin without calling CUDA, and eight of them starve the one that has work
// on a small machine. Each turn of their loop therefore gives up the core.
#include <sched.h>
#include <starpu.h>

// Not every program that uses the emulator links StarPU.
#pragma weak starpu_progression_hook_register

static unsigned give_up_core(void *unused) {
    (void)unused;
    sched_yield();
    return 1;
}

__attribute__((constructor)) static void register_with_starpu(void) {
    if (starpu_progression_hook_register) starpu_progression_hook_register(give_up_core, NULL);
}
