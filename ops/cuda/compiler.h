/* Kernels that are compiled at run time, by NVRTC, to machine code for the worker's own card. Each
 * is compiled once for each kind of card, and then serves all workers until the process ends. */
#ifndef TG_OPS_CUDA_COMPILER_H
#define TG_OPS_CUDA_COMPILER_H

#include "runtime/ir/kernel.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Writes the source of the kernel that `key` describes, as snprintf does. The source defines one
 * `extern "C" __global__` function, of one parameter. It may include the headers that compiler.cu
 * lists, and no multiplication in it is fused with an addition. */
typedef size_t (*tg_source_writer)(const void *key, char *text, size_t size);

typedef struct {
    const char *name; /* of the function */
    tg_source_writer write;
    const void *key; /* kernels are looked up by its bytes */
    size_t key_size;
} tg_recipe;

/* Compiles the kernel if this is its first use, and launches it. */
bool tg_launch_compiled(const tg_call *call, tg_recipe recipe, unsigned blocks, unsigned threads,
                        const void *parameter);

/* The machine code for a compute capability such as 90, to be freed. It needs no card. NULL after a
 * failure. */
char *tg_compile(const tg_call *call, tg_recipe recipe, int capability, size_t *size);

#ifdef __cplusplus
}
#endif

#endif
