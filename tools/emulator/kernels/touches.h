// Measures the distinct bytes of device memory that one launch reads, and those that it writes.
// Everything here needs the lock.
#ifndef TILEGRAD_EMULATOR_TOUCHES_H
#define TILEGRAD_EMULATOR_TOUCHES_H

#include "runtime/state.h"

// True only while a launch is being measured. Call the next two functions only then.
extern bool emu_is_measuring;

void emu_note_touch(const void *address, size_t bytes, bool reads, bool writes);

// Adds the bytes of a library call, whose operands are known without watching each access.
void emu_note_bytes(double bytes);

// Tells the witness of the launch that was just put in this stream.
void emu_tell_of_launch(cudaStream_t stream, emulated_event event);

#endif
