// The instructions of ops/cuda/ptx.cuh, for kernels compiled for the host.
#ifndef TILEGRAD_EMULATED_PTX_CUH
#define TILEGRAD_EMULATED_PTX_CUH

#include "emulated_tensor_cores.h"

namespace ptx {

// One build serves every emulated card.
constexpr bool IS_FOR_HOPPER = false;

inline bool has_wgmma() {
    return emu_has_wgmma();
}

inline uint32_t shared_address(const void *memory) {
    return emu_shared_address(memory);
}

inline float exp2(float x) {
    return x < -126 ? 0 : exp2f(x);
}

inline float tanh(float x) {
    return emu_tanh(x);
}

inline void store_shared(uint32_t address, uint32_t word) {
    *static_cast<uint32_t *>(emu_shared_pointer(address)) = word;
}

inline float2 load_shared_floats(uint32_t address) {
    return *static_cast<const float2 *>(emu_shared_pointer(address));
}

inline uint4 load_shared_words(uint32_t address) {
    return *static_cast<const uint4 *>(emu_shared_pointer(address));
}

inline void copy_async(uint32_t to, const void *from, bool exists) {
    emu_copy_async(to, exists ? from : nullptr);
}

inline void wait_for_copies() {
    emu_wait_for_copies();
}

template <bool Transposes> void ldmatrix(uint32_t *words, uint32_t row) {
    emu_ldmatrix(words, row, Transposes);
}

inline void mma(float *sums, const uint32_t *a, const uint32_t *b) {
    emu_mma(sums, a, b);
}

template <bool TransposesB> void wgmma(float *sums, const uint32_t *a, uint64_t b, bool adds) {
    emu_wgmma(sums, a, 0, b, TransposesB, adds);
}

inline void wgmma(float *sums, uint64_t a, uint64_t b, bool adds) {
    emu_wgmma(sums, nullptr, a, b, false, adds);
}

inline void wgmma_fence() {}

inline void wgmma_commit() {
    emu_wgmma_commit();
}

template <int Unfinished> void wgmma_wait() {
    emu_wgmma_wait(Unfinished);
}

template <typename T> void pin(T &) {}

} // namespace ptx

#endif
