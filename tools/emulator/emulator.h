// What a test may ask of the emulated GPUs, beyond CUDA's own API.
#ifndef TILEGRAD_EMULATOR_H
#define TILEGRAD_EMULATOR_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    // A launch or library call is refused, and the device stays usable.
    EMULATED_LAUNCH,
    // A launch or library call is accepted, and fails when its stream runs. The error is sticky:
    // every later call on that device fails too.
    EMULATED_KERNEL,
    EMULATED_ALLOCATION,
    EMULATED_HOST_ALLOCATION,
    EMULATED_FAILURE_KINDS
} emulated_failure;

// Makes the nth such operation from now fail, counting from 1 over all devices. 0 cancels.
void emulated_fail(emulated_failure kind, long nth);

// A complaint is the emulator's message about a mistake in the use of CUDA. Returns the last one
// from any thread, or "". The next complaint overwrites it.
const char *emulated_last_complaint(void);

// How many descriptors of cuDNN's backend API the process has made.
long emulated_graph_descriptors_made(void);

typedef enum {
    EMULATED_OWN_KERNEL,
    EMULATED_PRODUCT,
    EMULATED_CUDNN_CALL,
    EMULATED_FILL,
    EMULATED_PEER_COPY,
    EMULATED_HOST_COPY, // To or from the host.
    EMULATED_DEVICE_COPY,
    EMULATED_NEW_MEMORY, // On a device, or pinned.
} emulated_event_kind;

// A call that the emulator has accepted.
typedef struct {
    emulated_event_kind kind;
    const char *name;
    // The bytes read and written. For a kernel or a call of cuDNN, this is 0 unless
    // emulated_measure_launches has been called.
    double bytes;
    // Products only.
    int64_t batches, rows, columns, terms;
    bool is_misaligned; // An address, a pitch or a contiguous extent is no multiple of 16 bytes.
} emulated_event;

// Sets a function that is told of each event, on the thread that caused it, and of one at a time.
void emulated_set_witness(void (*witness)(const emulated_event *event));

// From now on, runs each launch at once, to tell the witness how many distinct bytes it touches.
void emulated_measure_launches(void);

// Resets every device, forgets the last complaint and reads the environment again.
void emulated_reset(void);

#ifdef __cplusplus
}
#endif
#endif
