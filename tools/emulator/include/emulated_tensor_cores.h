// Tensor cores and asynchronous copies, as NVIDIA's PTX ISA lays out their operands. A result that
// a card delivers later is garbage here until the kernel has waited for it.
#ifndef TILEGRAD_EMULATED_TENSOR_CORES_H
#define TILEGRAD_EMULATED_TENSOR_CORES_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

bool emu_has_wgmma(void);

// tanh.approx, with as large an error as the ISA allows.
float emu_tanh(float x);

// Between pointers into dynamic shared memory and their 32-bit addresses.
uint32_t emu_shared_address(const void *memory);
void *emu_shared_pointer(uint32_t address);

// 16 bytes, or zeros if `from` is NULL.
void emu_copy_async(uint32_t to, const void *from);
void emu_wait_for_copies(void);

// These three wait for the whole warp. The products are of bf16, summed in f32.
void emu_ldmatrix(uint32_t *words, uint32_t row, bool transposes);
void emu_mma(float *sums, const uint32_t *a, const uint32_t *b);

// m64n64k16. The left factor is in the registers `a` or, if that is NULL, has a descriptor.
void emu_wgmma(float *sums, const uint32_t *a, uint64_t a_descriptor, uint64_t b_descriptor,
               bool transposes_b, bool adds);
void emu_wgmma_commit(void);
void emu_wgmma_wait(int unfinished);

#ifdef __cplusplus
}
#endif
#endif
