// CUDA's built-in variables, barriers, warp operations, atomics and loads.
#ifndef TILEGRAD_EMULATED_THREADS_CUH
#define TILEGRAD_EMULATED_THREADS_CUH

#include "emulated_device.h"

#include <string.h>
#include <type_traits>

extern "C" {
extern const uint3 threadIdx, blockIdx;
extern const dim3 blockDim, gridDim;
}
constexpr int warpSize = 32;

#define __syncthreads() ((void)emu_barrier(0, __FILE__, __LINE__))
#define __syncthreads_count(predicate) emu_barrier(predicate, __FILE__, __LINE__)
#define __syncthreads_or(predicate) ((int)(__syncthreads_count(predicate) != 0))
#define __syncthreads_and(predicate) ((int)(__syncthreads_count(!(predicate)) == 0))
#define __trap() emu_trap()

inline void __syncwarp(unsigned mask = ~0u) {
    emu_vote(EMU_SYNC_WARP, mask, 0);
}
inline unsigned __ballot_sync(unsigned mask, int predicate) {
    return emu_vote(EMU_BALLOT, mask, predicate);
}
inline int __any_sync(unsigned mask, int predicate) {
    return emu_vote(EMU_ANY, mask, predicate) != 0;
}
inline int __all_sync(unsigned mask, int predicate) {
    return emu_vote(EMU_ALL, mask, !predicate) == 0;
}

#define EMU_SHUFFLE(name, operation)                                                               \
    template <typename T> T name(unsigned mask, T value, unsigned operand, int width = warpSize) { \
        static_assert(sizeof value <= sizeof(uint64_t));                                           \
        uint64_t bits = 0;                                                                         \
        memcpy(&bits, &value, sizeof value);                                                       \
        bits = emu_shuffle(operation, mask, bits, operand, width);                                 \
        memcpy(static_cast<void *>(&value), &bits, sizeof value);                                  \
        return value;                                                                              \
    }

EMU_SHUFFLE(__shfl_sync, EMU_SHUFFLE_INDEX)
EMU_SHUFFLE(__shfl_up_sync, EMU_SHUFFLE_UP)
EMU_SHUFFLE(__shfl_down_sync, EMU_SHUFFLE_DOWN)
EMU_SHUFFLE(__shfl_xor_sync, EMU_SHUFFLE_XOR)

inline void __threadfence_system() {
    __asm__ volatile("mfence" ::: "memory");
}
#define __threadfence __threadfence_system
#define __threadfence_block __threadfence_system

// Floating-point atomics do not compile: their order, and so their result, varies on a card.
// Nor do those named _system, which over PCIe are not atomic to the host or to other cards.
template <typename T> using emu_integer = std::enable_if_t<std::is_integral_v<T>, T>;

template <typename T> T atomicCAS(T *address, emu_integer<T> expected, emu_integer<T> value) {
    __atomic_compare_exchange_n(address, &expected, value, false, __ATOMIC_SEQ_CST,
                                __ATOMIC_SEQ_CST);
    return expected;
}

#define EMU_ATOMIC_IN_SCOPE(name, result)                                                          \
    template <typename T> T name(T *address, emu_integer<T> value) {                               \
        for (;;) {                                                                                 \
            T old = __atomic_load_n(address, __ATOMIC_SEQ_CST);                                    \
            if (atomicCAS(address, old, static_cast<T>(result)) == old) return old;                \
        }                                                                                          \
    }
#define EMU_ATOMIC(name, result)                                                                   \
    EMU_ATOMIC_IN_SCOPE(name, result)                                                              \
    EMU_ATOMIC_IN_SCOPE(name##_block, result)

EMU_ATOMIC(atomicAdd, static_cast<uint64_t>(old) + value)
EMU_ATOMIC(atomicSub, static_cast<uint64_t>(old) - value)
EMU_ATOMIC(atomicExch, value)
EMU_ATOMIC(atomicMin, old < value ? old : value)
EMU_ATOMIC(atomicMax, old > value ? old : value)
EMU_ATOMIC(atomicAnd, (old & value))
EMU_ATOMIC(atomicOr, (old | value))
EMU_ATOMIC(atomicXor, (old ^ value))
EMU_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
EMU_ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)

// Cache hints change nothing here.
template <typename T> T __ldg(const T *address) {
    return *address;
}
#define __ldca __ldg
#define __ldcg __ldg
#define __ldcs __ldg
template <typename T> void __stcs(T *address, std::common_type_t<T> value) {
    *address = value;
}
#define __stcg __stcs

#endif
