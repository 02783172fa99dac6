// The lock, the settings and the error reporting that all the stand-ins share.
#ifndef TILEGRAD_EMULATOR_STATE_H
#define TILEGRAD_EMULATOR_STATE_H

#include "emulator.h"

#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EMU_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define EMU_PRINTF(text) __attribute__((format(printf, text, (text) + 1)))

enum {
    EMU_MAX_DEVICES = 16,
    EMU_MESSAGE_BYTES = 1024,
    // A NaN in every floating-point type, so that it shows in whatever is computed from it.
    EMU_GARBAGE = 0xff,
};

typedef struct {
    int devices;
    size_t memory_bytes;
    int capability;
    int driver_version;
    int small_devices;
    int prohibited_devices;
    int nvlink_group;
    size_t held_bytes;
    int cudnn_version; // 0 for the headers' own.
    int cudnn_engines;
    int refused_products; // cuBLASLt refuses products that are misaligned or have an epilogue (1),
                          // or all products (2).
    bool cudnn_writes_scores;
    int cudnn_backward_algorithm;
    bool counts_only; // The devices are H100s that compute nothing.
} emu_settings;

typedef struct {
    cudaError_t sticky_error;
    size_t used_bytes;
    unsigned enabled_peers;
} emu_device;

extern emu_settings emu_machine;
extern emu_device emu_devices[EMU_MAX_DEVICES];
extern _Thread_local int emu_current_device;

struct cudaDeviceProp emu_properties(int device);

// One recursive lock covers all state and all work, so at most one kernel runs at a time.
int emu_lock(void);
void emu_unlock(const int *held);
bool emu_holds_lock(void);

// Holds the lock to the end of the enclosing block.
#define EMU_LOCK() __attribute__((cleanup(emu_unlock), unused)) const int lock_held = emu_lock()

// Passes on a failure. Success is 0 in the status types of CUDA, cuBLAS and cuDNN alike.
#define EMU_TRY(call)                                                                              \
    do {                                                                                           \
        const __auto_type tried = (call);                                                          \
        if (tried) return tried;                                                                   \
    } while (0)

// Opens a runtime call that needs a healthy current device.
#define EMU_ENTER()                                                                                \
    EMU_LOCK();                                                                                    \
    EMU_TRY(emu_device_status(emu_current_device))

// Refuses a library call, with a complaint, unless the condition holds.
#define EMU_EXPECT(condition, status, ...)                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            emu_complain(__VA_ARGS__);                                                             \
            return (status);                                                                       \
        }                                                                                          \
    } while (0)

// The same for a runtime call, whose failures cudaGetLastError also reports.
#define EMU_REQUIRE(condition, error, ...)                                                         \
    EMU_EXPECT(condition, (emu_set_error(error), error), __VA_ARGS__)

#define EMU_REQUIRE_POINTER(pointer)                                                               \
    EMU_REQUIRE(pointer, cudaErrorInvalidValue, "%s: %s is NULL", __func__, #pointer)

void emu_read_settings(void);
cudaError_t emu_driver_status(void);
cudaError_t emu_check_device_number(int device);
// For the calls that would make a context on the device if it had none.
cudaError_t emu_check_context(int device);
cudaError_t emu_device_status(int device);
cudaError_t emu_set_error(cudaError_t error);
EMU_PRINTF(1) void emu_complain(const char *format, ...);

// Complains, and leaves the device with a sticky error.
EMU_PRINTF(3) void emu_spoil(int device, cudaError_t error, const char *format, ...);

// Counts one operation, and says whether it is the one that a test asked to fail.
bool emu_failure_is_due(emulated_failure kind);

// Whether TILEGRAD_EMULATED_WRONG names this part of the emulator, which then gives wrong results.
bool emu_is_wrong(const char *part);

void emu_tell_witness(emulated_event event);

// Zeroed memory. The process ends if the host has none.
void *emu_allocate(size_t bytes);

// Opaque objects are registered, so that a stale or mistyped handle is refused, not followed.
typedef enum {
    EMU_EVENT,
    EMU_CUBLAS,
    EMU_CUBLASLT,
    EMU_CUDNN,
    EMU_TENSOR,
    EMU_FILTER,
    EMU_CONVOLUTION,
    EMU_BACKEND,
    EMU_HANDLE_KINDS
} emu_handle_kind;

void *emu_handle_create(emu_handle_kind kind, size_t bytes);
bool emu_handle_is(const void *handle, emu_handle_kind kind);
bool emu_handle_destroy(void *handle, emu_handle_kind kind);

#endif
