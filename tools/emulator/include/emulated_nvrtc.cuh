// What NVRTC gives a kernel without any header, for a source that g++ compiles in its place.
#ifndef TILEGRAD_EMULATED_NVRTC_CUH
#define TILEGRAD_EMULATED_NVRTC_CUH

#define __CUDACC_RTC__
#define __global__
#define __device__
#define __grid_constant__
#define __forceinline__ inline __attribute__((always_inline))

using size_t = decltype(sizeof 0);

struct uint3 {
    unsigned x, y, z;
};

#define EMU_MATH(name)                                                                             \
    double name(double);                                                                           \
    float name##f(float)

extern "C" {
extern const uint3 threadIdx, blockIdx, blockDim, gridDim;

void *memcpy(void *, const void *, size_t);
double pow(double, double);
float powf(float, float), copysignf(float, float);
EMU_MATH(fabs);
EMU_MATH(floor);
EMU_MATH(ceil);
EMU_MATH(rint);
EMU_MATH(sqrt);
EMU_MATH(exp);
EMU_MATH(log);
EMU_MATH(log1p);
EMU_MATH(sin);
EMU_MATH(cos);
EMU_MATH(erf);
EMU_MATH(tanh);

// The program does not export the __tsan_ functions that check accesses. So each compiled kernel
// defines its own, which call these exported ones.
void emu_compiled_read(void *address, size_t bytes);
void emu_compiled_write(void *address, size_t bytes);
void emu_compiled_misalignment(void *site, void *address);

#define EMU_HOOK __attribute__((no_sanitize("thread"), used)) void
#define EMU_ACCESS_HOOKS(bytes)                                                                    \
    EMU_HOOK __tsan_read##bytes(void *address) {                                                   \
        emu_compiled_read(address, bytes);                                                         \
    }                                                                                              \
    EMU_HOOK __tsan_write##bytes(void *address) {                                                  \
        emu_compiled_write(address, bytes);                                                        \
    }
EMU_ACCESS_HOOKS(1);
EMU_ACCESS_HOOKS(2);
EMU_ACCESS_HOOKS(4);
EMU_ACCESS_HOOKS(8);
EMU_ACCESS_HOOKS(16);

EMU_HOOK __tsan_init() {}
EMU_HOOK __tsan_read_range(void *address, size_t bytes) {
    emu_compiled_read(address, bytes);
}
EMU_HOOK __tsan_write_range(void *address, size_t bytes) {
    emu_compiled_write(address, bytes);
}
EMU_HOOK __ubsan_handle_type_mismatch_v1(void *site, void *address) {
    emu_compiled_misalignment(site, address);
}
}

inline float __uint_as_float(unsigned bits) {
    return __builtin_bit_cast(float, bits);
}

inline unsigned long __umul64hi(unsigned long a, unsigned long b) {
    return static_cast<unsigned long>(static_cast<unsigned __int128>(a) * b >> 64);
}

template <typename Parameter> Parameter emu_parameter_of(void (*kernel)(Parameter));

// Follows the source, and gives libraries/driver.c what it needs in order to launch the kernel.
#define EMU_ENTRY(kernel)                                                                          \
    using emu_parameter = decltype(emu_parameter_of(kernel));                                      \
    extern "C" const char emu_kernel_name[] = #kernel;                                             \
    extern "C" const size_t emu_parameter_bytes = sizeof(emu_parameter);                           \
    extern "C" void emu_run_thread(const void *parameter) {                                        \
        kernel(*static_cast<const emu_parameter *>(parameter));                                    \
    }

#endif
