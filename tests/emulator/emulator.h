// What a test may ask of the emulated GPUs, beyond CUDA's own API.
#ifndef TILEGRAD_EMULATOR_H
#define TILEGRAD_EMULATOR_H

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    // A launch or library call is refused, and the device stays usable.
    EMULATED_LAUNCH,
    // A launch or library call is accepted, fails when its stream runs, and spoils the device.
    EMULATED_KERNEL,
    EMULATED_ALLOCATION,
    EMULATED_HOST_ALLOCATION,
    EMULATED_FAILURE_KINDS
} emulated_failure;

// Makes the nth such operation from now fail, counting from 1 over all devices. 0 cancels.
void emulated_fail(emulated_failure kind, long nth);

// The last complaint that any thread provoked, or "". The next complaint overwrites it.
const char *emulated_last_complaint(void);

// How many descriptors of cuDNN's backend API the process has made.
long emulated_graph_descriptors_made(void);

// Resets every device, forgets the last complaint and reads the environment again.
void emulated_reset(void);

#ifdef __cplusplus
}
#endif
#endif
