// NVIDIA's header, and with it what nvcc would supply, for .cu files compiled by g++.
#ifndef TILEGRAD_EMULATED_CUDA_RUNTIME_H
#define TILEGRAD_EMULATED_CUDA_RUNTIME_H

// A block's threads are fibers of one host thread, so what is local to it is shared by them.
#define __shared__ thread_local

// NVIDIA's template hides the types of the parameters, without which no kernel can be called here.
#define cudaLaunchKernelEx emu_unused_launch
#include_next <cuda_runtime.h>
#undef cudaLaunchKernelEx

#include "emulated_device.h"
#include "emulated_math.cuh"
#include "emulated_threads.cuh"

#include <utility>

#define EMU_FIRST(first, ...) (first)
#define EMU_BOUND_NOPS(...) (EMU_NOPS_PER_THREAD * (int)EMU_FIRST(__VA_ARGS__, 0))
#define __launch_bounds__(...)                                                                     \
    __attribute__((                                                                                \
        patchable_function_entry(EMU_BOUND_NOPS(__VA_ARGS__), EMU_BOUND_NOPS(__VA_ARGS__))))

// NVIDIA's header keeps these two from any compiler but its own.
template <typename Kernel>
static cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *attributes, Kernel *kernel) {
    return cudaFuncGetAttributes(attributes, reinterpret_cast<const void *>(kernel));
}

template <typename Kernel>
static cudaError_t cudaFuncSetAttribute(Kernel *kernel, cudaFuncAttribute attribute, int value) {
    return cudaFuncSetAttribute(reinterpret_cast<const void *>(kernel), attribute, value);
}

template <typename Closure> static void emu_call_closure(const void *closure) {
    (*static_cast<const Closure *>(closure))();
}

template <typename... Parameters, typename... Arguments>
static cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t *config,
                                      void (*kernel)(Parameters...), Arguments &&...arguments) {
    return [&](Parameters... parameters) {
        auto closure = [=] { kernel(parameters...); };
        return emu_launch(config, reinterpret_cast<const void *>(kernel),
                          emu_call_closure<decltype(closure)>, &closure, sizeof closure);
    }(std::forward<Arguments>(arguments)...);
}

#endif
