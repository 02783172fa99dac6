#include "ops/cuda/library.cuh"

#include <dlfcn.h>

bool tg_load_function(const tg_call *call, const char *file, const char *name, void **function) {
    *function = dlsym(RTLD_DEFAULT, name);
    if (*function) return true;
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    *function = library ? dlsym(library, name) : nullptr;
    return *function ||
           tg_call_fail(call, TG_ERROR_DEVICE,
                        "on a GPU this needs NVIDIA's %s; put its folder in LD_LIBRARY_PATH (%s)",
                        file, dlerror());
}
