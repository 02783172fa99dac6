// Streams hold their work until the host waits for it. Everything here needs the lock.
#ifndef TILEGRAD_EMULATOR_STREAM_H
#define TILEGRAD_EMULATOR_STREAM_H

#include "runtime/memory.h"

typedef struct CUstream_st emu_stream;
typedef void emu_work(const void *arguments, int device);

// Finds a live stream on a healthy device. NULL is the current device's default stream.
cudaError_t emu_resolve_stream(cudaStream_t handle, emu_stream **stream);
int emu_stream_device(const emu_stream *stream);

// Appends work and returns room for its arguments, to be filled at once. The host cannot touch the
// pages of `result` until the work has run. A device with a sticky error drops the work.
void *emu_enqueue(emu_stream *stream, emu_work *work, size_t argument_bytes, emu_span result);

// Appends a kernel or a library's computation, after the checks that every launch gets.
cudaError_t emu_enqueue_launch(cudaStream_t handle, const char *name, emu_work *work,
                               size_t argument_bytes, void **arguments);

cudaError_t emu_finish_stream(emu_stream *stream);
void emu_finish_device(int device);
void emu_destroy_streams(int device);
bool emu_any_stream_is_live(void);

#endif
