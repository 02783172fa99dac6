/* Finds a function in one of NVIDIA's libraries, and fails the call with the reason if it
 * cannot. */
#include "ops/cuda/library.cuh"

#include "runtime/platform/gpu/library.h"

bool tg_load_function(const tg_call *call, const char *file, const char *name, void **function) {
    char reason[224];
    *function = tg_gpu_library_function(file, name, reason, sizeof reason);
    return *function || tg_call_fail(call, TG_ERROR_DEVICE, "%s", reason);
}
