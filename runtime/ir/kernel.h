/* What a kernel sees: pointers, strides, a stream and scratch memory. A kernel knows nothing of
 * StarPU, and works on whatever piece of its op the planner hands it. The tg_call_ functions are
 * services of the worker that runs it, and are defined in runtime/exec/kernel_services.c. */
#ifndef TG_RUNTIME_IR_KERNEL_H
#define TG_RUNTIME_IR_KERNEL_H

#include "runtime/base/shape.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TG_MAX_INPUTS 8
#define TG_MAX_OUTPUTS 4
#define TG_MAX_ARGS 16
#define TG_ALIGNMENT 256 /* of every tile and workspace, in bytes */

/* A number that may change between replays of one plan, such as a learning rate. */
typedef union {
    double number;
    int64_t integer;
    uint64_t bits;
} tg_arg;

/* A rectangular part of a tensor. `data` points at its first element, and is NULL if it is
 * empty. */
typedef struct {
    void *data;
    tg_dtype dtype;
    int rank;
    const int64_t *dims;
    const int64_t *strides; /* in elements; 0 where an input was expanded */
    const int64_t *origin;  /* the index of its first element in the whole tensor */
    const int64_t *full;    /* the whole tensor's extents */
} tg_view;

/* Where kernels report a fault, which is a bad value in their data, such as a label out of range. A
 * GPU writes it too, so it is in pinned memory. The first kernel to change `claimed` from 0 fills
 * in the rest, and sets `ready` last. */
typedef struct {
    uint32_t claimed;
    uint32_t ready;
    int64_t call;
    int64_t position;
    int64_t value;
} tg_fault;

typedef enum { TG_ISA_BASELINE, TG_ISA_AVX2, TG_ISA_AVX512, TG_ISA_COUNT } tg_isa;

typedef struct tg_worker tg_worker;

/* One call of a kernel: its operands, and what it needs of the worker that runs it. */
typedef struct {
    const void *attrs;
    const tg_arg *args;
    int input_count;
    int output_count;
    tg_view inputs[TG_MAX_INPUTS];
    tg_view outputs[TG_MAX_OUTPUTS];
    /* The output already holds the result for earlier parts of a reduced axis; combine with it. */
    bool accumulate[TG_MAX_OUTPUTS];

    tg_isa isa;
    bool tf32;
    uint32_t refused_paths; /* as in tg_device */
    void *stream;           /* the cudaStream_t to launch on, without waiting for it */
    tg_worker *worker;
    tg_fault *fault;
    int64_t number;       /* for fault->call */
    int64_t skipped_rows; /* what the op's `count_skipped_rows` gave, or 0 if it was not asked */
} tg_call;

/* Returns false after tg_call_fail, or after one of the helpers below has failed. */
typedef bool (*tg_kernel)(const tg_call *call);

/* Reports that the kernel could not run. Always returns false. */
bool tg_call_fail(const tg_call *call, tg_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Reports a bad value from a CPU kernel. The kernel goes on, and writes NaN where the value
 * mattered, which is what keeps an optimizer from using the result. */
void tg_call_fault(const tg_call *call, int64_t position, int64_t value);

/* Memory on the worker's device, until the kernel's next request or its end.
 * It is allocated only when a request is the worker's largest so far. NULL after a failure. */
void *tg_call_workspace(const tg_call *call, int64_t bytes);

/* The same, for helpers that a kernel calls while it holds its own workspace. Each use has a
 * separate block, so a request for one does not free another. */
typedef enum { TG_FOR_KERNEL, TG_FOR_CASTS, TG_FOR_LIBRARY, TG_WORKSPACE_COUNT } tg_workspace_use;
void *tg_call_workspace_for(const tg_call *call, tg_workspace_use use, int64_t bytes);

/* Something that each worker keeps for itself, such as a library's handle. It is made on first use,
 * and destroyed on the worker's own thread at shutdown. `create` returns NULL after a failure. */
typedef struct {
    void *(*create)(const tg_call *call);
    void (*destroy)(void *resource);
} tg_resource;
void *tg_call_resource(const tg_call *call, const tg_resource *resource);

static inline int64_t tg_view_count(const tg_view *view) {
    return tg_product(view->dims, view->rank);
}

#ifdef __cplusplus
}
#endif

/* Each cpu.c is compiled once per instruction set. It defines its kernels by TG_CPU_KERNEL(name),
 * and a descriptor lists the copies by TG_CPU_KERNELS(name), after TG_DECLARE_KERNELS(name). */
#define TG_PASTE_(a, b, c) a##_##b##_##c
#define TG_PASTE(a, b, c) TG_PASTE_(a, b, c)
#define TG_CPU_KERNEL(name) bool TG_PASTE(tg, name, TG_ISA)(const tg_call *call)
#ifdef __x86_64__
#define TG_CPU_KERNELS(name)                                                                       \
    { tg_##name##_baseline, tg_##name##_avx2, tg_##name##_avx512 }
#else
#define TG_CPU_KERNELS(name)                                                                       \
    { tg_##name##_baseline }
#endif

#ifdef TG_WITH_CUDA
#define TG_CUDA_KERNEL(name) tg_##name##_cuda
#else
/* Not NULL, since even this build plans for simulated GPUs, and must know which ops they run. */
bool tg_absent_cuda_kernel(const tg_call *call);
#define TG_CUDA_KERNEL(name) tg_absent_cuda_kernel
#endif

#ifdef __cplusplus
#define TG_DECLARE_KERNELS(name) extern "C" bool tg_##name##_cuda(const tg_call *call)
#else
#define TG_DECLARE_KERNELS(name)                                                                   \
    bool tg_##name##_baseline(const tg_call *call), tg_##name##_avx2(const tg_call *call),         \
        tg_##name##_avx512(const tg_call *call), tg_##name##_cuda(const tg_call *call)
#endif

#endif
