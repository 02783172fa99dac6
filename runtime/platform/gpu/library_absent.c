/* A build without CUDA loads none of NVIDIA's libraries. */
#include "runtime/platform/gpu/library.h"

#include <stdio.h>

bool tg_has_gpu_library(tg_gpu_library library, char *reason, size_t size) {
    (void)library;
    snprintf(reason, size, "this build has no CUDA");
    return false;
}

const char *tg_gpu_library_places(void) {
    return "";
}
