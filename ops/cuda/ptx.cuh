/* The instructions that tensor-core kernels need and that CUDA C++ has no words for. NVIDIA's "PTX
 * ISA" describes each under the name in its string. Addresses in shared memory are 32-bit
 * numbers. */
#ifndef TG_OPS_CUDA_PTX_CUH
#define TG_OPS_CUDA_PTX_CUH

#include "ops/cuda/launch.cuh"

#ifdef TILEGRAD_EMULATED
#include <emulated_ptx.cuh>
#else

namespace ptx {

/* Only Hopper has products that four warps make together, straight from shared memory. */
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
constexpr bool IS_FOR_HOPPER = true;
#else
constexpr bool IS_FOR_HOPPER = false;
#endif

TG_DEVICE bool has_wgmma() {
    return IS_FOR_HOPPER;
}

TG_DEVICE uint32_t shared_address(const void *memory) {
    return (uint32_t)__cvta_generic_to_shared(memory);
}

/* Within two units in the last place, and 0 for a result that would be subnormal. */
TG_DEVICE float exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

/* Within a relative error of 2^-11, which is less than a rounding to bf16. */
TG_DEVICE float tanh(float x) {
    asm("tanh.approx.f32 %0, %0;" : "+f"(x));
    return x;
}

TG_DEVICE void store_shared(uint32_t address, uint32_t word) {
    asm volatile("st.shared.b32 [%0], %1;" ::"r"(address), "r"(word) : "memory");
}

TG_DEVICE float2 load_shared_floats(uint32_t address) {
    float2 x;
    asm volatile("ld.shared.v2.f32 {%0, %1}, [%2];" : "=f"(x.x), "=f"(x.y) : "r"(address));
    return x;
}

TG_DEVICE uint4 load_shared_words(uint32_t address) {
    uint4 x;
    asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x.x), "=r"(x.y), "=r"(x.z), "=r"(x.w)
                 : "r"(address)
                 : "memory");
    return x;
}

/* Starts to copy 16 bytes into shared memory or, if they are not there to be read, to write
 * zeros. */
TG_DEVICE void copy_async(uint32_t to, const void *from, bool exists) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
                 "r"(exists ? 16 : 0)
                 : "memory");
}

/* Waits for the thread's own copies. After a barrier, any warp's products may read them. */
TG_DEVICE void wait_for_copies() {
    asm volatile("cp.async.wait_all;" ::: "memory");
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

/* Four 8 x 8 matrices of 16-bit elements. Lane l gives the address of row l % 8 of matrix l / 8. */
template <bool Transposes> TG_DEVICE void ldmatrix(uint32_t *words, uint32_t row) {
    if constexpr (Transposes)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                     : "r"(row));
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                     : "r"(row));
}

/* One warp adds a 16 x 16 by 16 x 8 product of bf16 to four sums in each lane. */
TG_DEVICE void mma(float *sums, const uint32_t *a, const uint32_t *b) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7},"
        "{%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define TG_ON_HOPPER(...) asm volatile(__VA_ARGS__)
#else
#define TG_ON_HOPPER(...)
#endif

#define TG_4_SUMS(at) "+f"(sums[at]), "+f"(sums[at + 1]), "+f"(sums[at + 2]), "+f"(sums[at + 3])
#define TG_16_SUMS(at) TG_4_SUMS(at), TG_4_SUMS(at + 4), TG_4_SUMS(at + 8), TG_4_SUMS(at + 12)
#define TG_WGMMA                                                                                   \
    "wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16 {%0, %1, %2, %3, %4, %5, %6, %7, %8,"    \
    "%9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26,"     \
    "%27, %28, %29, %30, %31}, "

/* Four warps start a 64 x 16 by 16 x 64 product of bf16, into 32 sums in each lane. A factor in
 * shared memory is given by its descriptor. */
template <bool TransposesB>
TG_DEVICE void wgmma(float *sums, const uint32_t *a, uint64_t b, bool adds) {
    TG_ON_HOPPER("{.reg .pred adds; setp.ne.b32 adds, %37, 0;" TG_WGMMA
                 "{%32, %33, %34, %35}, %36, adds, 1, 1, %38;}"
                 : TG_16_SUMS(0), TG_16_SUMS(16)
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"((int)adds),
                   "n"((int)TransposesB));
}

TG_DEVICE void wgmma(float *sums, uint64_t a, uint64_t b, bool adds) {
    TG_ON_HOPPER("{.reg .pred adds; setp.ne.b32 adds, %34, 0;" TG_WGMMA
                 "%32, %33, adds, 1, 1, 0, 0;}"
                 : TG_16_SUMS(0), TG_16_SUMS(16)
                 : "l"(a), "l"(b), "r"((int)adds));
}

/* Comes between a thread's own writes to registers and a wgmma that uses them. */
TG_DEVICE void wgmma_fence() {
    TG_ON_HOPPER("wgmma.fence.sync.aligned;" ::: "memory");
}

TG_DEVICE void wgmma_commit() {
    TG_ON_HOPPER("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/* Waits until at most `Unfinished` of the latest committed groups are still running. */
template <int Unfinished> TG_DEVICE void wgmma_wait() {
    TG_ON_HOPPER("wgmma.wait_group.sync.aligned %0;" ::"n"(Unfinished) : "memory");
}

/* The compiler does not know that a wgmma goes on using its registers. This keeps it from moving
 * their other uses across a fence or a wait. */
TG_DEVICE void pin(float &x) {
    TG_ON_HOPPER("" : "+f"(x)::"memory");
}

TG_DEVICE void pin(uint32_t &x) {
    TG_ON_HOPPER("" : "+r"(x)::"memory");
}

} // namespace ptx

#endif
#endif
