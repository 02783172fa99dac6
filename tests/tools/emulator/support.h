// What the emulator's own tests share.
#ifndef TG_TESTS_TOOLS_EMULATOR_SUPPORT_H
#define TG_TESTS_TOOLS_EMULATOR_SUPPORT_H

#include "tools/emulator/emulator.h"

#include <cuda_runtime.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#include <cmocka.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

// The status types of CUDA, cuBLAS and cuDNN all have 0 for success.
#define assert_ok(call) assert_int_equal(call, 0)

// The call gives this status, and the emulator's complaint contains these words.
#define assert_caught(call, status, words)                                                         \
    do {                                                                                           \
        assert_int_equal(call, status);                                                            \
        assert_complaint(words);                                                                   \
    } while (0)

#define FLOATS(...) upload((const float[]){__VA_ARGS__}, sizeof((const float[]){__VA_ARGS__}))
#define assert_floats(memory, ...)                                                                 \
    assert_device_holds(memory, (const float[]){__VA_ARGS__}, sizeof((const float[]){__VA_ARGS__}))

// Each test starts with two fresh devices of 16 MiB.
#define emulator_test(function) cmocka_unit_test_setup(function, reset_devices)
int reset_devices(void **state);

void assert_complaint(const char *words);

// The function, run in a child process, aborts after a complaint that contains these words.
void assert_fatal(void (*function)(void), const char *words);

// Device memory lasts until the next reset.
void *device_memory(size_t bytes);
void *upload(const void *values, size_t bytes);
cudaStream_t new_stream(void);

// Waits for the device, and compares its memory with the expected bytes.
void assert_device_holds(const void *memory, const void *expected, size_t bytes);
void download(void *values, const void *memory, size_t bytes);

#ifdef __cplusplus
}

template <typename... Parameters, typename... Arguments>
cudaError_t launch(void (*kernel)(Parameters...), dim3 grid, dim3 block, Arguments... arguments) {
    cudaLaunchConfig_t config = {grid, block};
    return cudaLaunchKernelEx(&config, kernel, arguments...);
}

template <typename T> T *device_array(size_t count) {
    return static_cast<T *>(device_memory(count * sizeof(T)));
}
#endif
#endif
