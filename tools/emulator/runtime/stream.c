#include "runtime/stream.h"

#include <sched.h>
#include <stdlib.h>
#include <time.h>

enum { MAX_STREAMS = 1024 };

typedef struct queued {
    struct queued *next;
    emu_work *work;
    emu_span result;
    max_align_t arguments[];
} queued;

// The counts go on when a new stream reuses the struct, so that an event that was recorded in a
// destroyed stream stays complete.
struct CUstream_st {
    bool live, blocking;
    int device;
    queued *first, *last;
    uint64_t submitted, completed, polled;
};

// The point in a stream after its first `count` pieces of work.
typedef struct {
    emu_stream *stream;
    uint64_t count;
} mark;

struct CUevent_st {
    int device;
    bool timed;
    mark recorded;
    bool polled;
    struct timespec time;
};

// Each device's default stream has the slot of the device's number.
static emu_stream streams[MAX_STREAMS];
static size_t slots_used = EMU_MAX_DEVICES;

static mark end_of(emu_stream *stream) {
    return (mark){stream, stream->submitted};
}

static bool is_passed(mark point) {
    return !point.stream || point.stream->completed >= point.count;
}

static void run_to(mark point) {
    emu_stream *stream = point.stream;
    while (!is_passed(point)) {
        queued *next = stream->first;
        stream->first = next->next;
        emu_protect(next->result, true);
        if (emu_devices[stream->device].sticky_error == cudaSuccess)
            next->work(next->arguments, stream->device);
        stream->completed++;
        free(next);
    }
}

static void *append(emu_stream *stream, emu_work *work, size_t argument_bytes, emu_span result) {
    queued *added = emu_allocate(sizeof *added + argument_bytes);
    added->work = work;
    added->result = result;
    emu_protect(result, false);
    *(stream->first ? &stream->last->next : &stream->first) = added;
    stream->last = added;
    stream->submitted++;
    return added->arguments;
}

static void wait_for_mark(const void *arguments, int device) {
    (void)device;
    run_to(*(const mark *)arguments);
}

static void order_after(emu_stream *stream, mark point) {
    if (!is_passed(point))
        *(mark *)append(stream, wait_for_mark, sizeof point, (emu_span){0}) = point;
}

// The default stream and the blocking streams of its device wait for each other.
static void order_implicitly(emu_stream *stream) {
    emu_stream *legacy = &streams[stream->device];
    if (stream->blocking) order_after(stream, end_of(legacy));
    if (stream != legacy) return;
    for (emu_stream *other = streams; other < streams + slots_used; other++)
        if (other->blocking && other->device == stream->device) order_after(legacy, end_of(other));
}

void *emu_enqueue(emu_stream *stream, emu_work *work, size_t argument_bytes, emu_span result) {
    order_implicitly(stream);
    return append(stream, work, argument_bytes, result);
}

static bool is_created(cudaStream_t handle) {
    emu_span created = {(char *)&streams[EMU_MAX_DEVICES],
                        (slots_used - EMU_MAX_DEVICES) * sizeof *streams};
    return emu_span_holds(created, handle, sizeof *streams) && handle->live;
}

cudaError_t emu_resolve_stream(cudaStream_t handle, emu_stream **stream) {
    if (!handle || handle == cudaStreamLegacy) {
        handle = &streams[emu_current_device];
        handle->device = emu_current_device;
    } else {
        EMU_REQUIRE(is_created(handle), cudaErrorInvalidResourceHandle, "%p is not a live stream",
                    (void *)handle);
    }
    *stream = handle;
    return emu_device_status(handle->device);
}

int emu_stream_device(const emu_stream *stream) {
    return stream->device;
}

static void fail_on_request(const void *arguments, int device) {
    emu_spoil(device, cudaErrorLaunchFailure, "injected failure in %s",
              *(const char *const *)arguments);
}

static void do_nothing(const void *arguments, int device) {
    (void)arguments, (void)device;
}

cudaError_t emu_enqueue_launch(cudaStream_t handle, const char *name, emu_work *work,
                               size_t argument_bytes, void **arguments) {
    emu_stream *stream;
    EMU_TRY(emu_resolve_stream(handle, &stream));
    EMU_REQUIRE(stream->device == emu_current_device, cudaErrorInvalidResourceHandle,
                "%s was launched from device %d on a stream of another device, number %d", name,
                emu_current_device, stream->device);
    EMU_REQUIRE(!emu_failure_is_due(EMULATED_LAUNCH), cudaErrorLaunchOutOfResources,
                "injected failure to launch %s", name);
    if (emu_failure_is_due(EMULATED_KERNEL))
        *(const char **)emu_enqueue(stream, fail_on_request, sizeof name, (emu_span){0}) = name;
    if (emu_machine.counts_only) work = do_nothing;
    *arguments = emu_enqueue(stream, work, argument_bytes, (emu_span){0});
    return cudaSuccess;
}

cudaError_t emu_finish_stream(emu_stream *stream) {
    if (stream == &streams[stream->device]) order_implicitly(stream);
    run_to(end_of(stream));
    return emu_device_status(stream->device);
}

void emu_finish_device(int device) {
    for (emu_stream *stream = streams; stream < streams + slots_used; stream++)
        if (stream->device == device) run_to(end_of(stream));
}

void emu_destroy_streams(int device) {
    emu_finish_device(device);
    for (emu_stream *stream = streams; stream < streams + slots_used; stream++)
        if (stream->device == device) stream->live = false;
}

bool emu_any_stream_is_live(void) {
    for (size_t slot = 0; slot < slots_used; slot++)
        if (streams[slot].live) return true;
    return false;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned flags) {
    EMU_ENTER();
    EMU_REQUIRE_POINTER(pStream);
    EMU_REQUIRE(flags <= cudaStreamNonBlocking, cudaErrorInvalidValue, "bad stream flags %#x",
                flags);
    size_t slot = EMU_MAX_DEVICES;
    while (slot < slots_used && streams[slot].live) slot++;
    EMU_REQUIRE(slot < MAX_STREAMS, cudaErrorMemoryAllocation, "too many streams are live");
    if (slot == slots_used) slots_used++;
    emu_stream *stream = &streams[slot];
    stream->live = true;
    stream->blocking = flags == cudaStreamDefault;
    stream->device = emu_current_device;
    *pStream = stream;
    return cudaSuccess;
}

cudaError_t cudaStreamCreate(cudaStream_t *pStream) {
    return cudaStreamCreateWithFlags(pStream, cudaStreamDefault);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    EMU_LOCK();
    EMU_TRY(emu_check_context(emu_current_device));
    EMU_REQUIRE(is_created(stream), cudaErrorInvalidResourceHandle, "%p is not a live stream",
                (void *)stream);
    stream->live = false;
    return emu_finish_stream(stream);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    EMU_LOCK();
    EMU_TRY(emu_resolve_stream(stream, &stream));
    return emu_finish_stream(stream);
}

static cudaError_t yield_unless_ready(cudaError_t status) {
    if (status == cudaErrorNotReady) sched_yield();
    return status;
}

// The first poll finds the work pending, and the second does it.
static cudaError_t poll_stream(cudaStream_t stream) {
    EMU_LOCK();
    EMU_TRY(emu_resolve_stream(stream, &stream));
    if (stream->first && stream->polled != stream->submitted) {
        stream->polled = stream->submitted;
        return cudaErrorNotReady;
    }
    return emu_finish_stream(stream);
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
    return yield_unless_ready(poll_stream(stream));
}

static cudaError_t check_event(cudaEvent_t event) {
    EMU_REQUIRE(emu_handle_is(event, EMU_EVENT), cudaErrorInvalidResourceHandle,
                "%p is not a live event", (void *)event);
    return emu_device_status(event->device);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
    EMU_LOCK();
    EMU_TRY(emu_resolve_stream(stream, &stream));
    EMU_TRY(check_event(event));
    EMU_REQUIRE(flags == 0, cudaErrorInvalidValue, "bad flags %#x for a wait", flags);
    order_after(stream, event->recorded);
    return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
    EMU_ENTER();
    EMU_REQUIRE_POINTER(event);
    EMU_REQUIRE(!(flags & ~(unsigned)(cudaEventBlockingSync | cudaEventDisableTiming)),
                cudaErrorInvalidValue, "bad event flags %#x", flags);
    *event = emu_handle_create(EMU_EVENT, sizeof **event);
    (*event)->device = emu_current_device;
    (*event)->timed = !(flags & cudaEventDisableTiming);
    return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t *event) {
    return cudaEventCreateWithFlags(event, cudaEventDefault);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    EMU_LOCK();
    EMU_TRY(emu_check_context(emu_current_device));
    cudaError_t status = check_event(event);
    emu_handle_destroy(event, EMU_EVENT);
    return status;
}

typedef struct {
    cudaEvent_t event;
    mark point;
} recording;

static void note_time(const void *arguments, int device) {
    (void)device;
    const recording *record = arguments;
    cudaEvent_t event = record->event;
    // The event may have been destroyed or recorded again since.
    if (emu_handle_is(event, EMU_EVENT) && event->recorded.stream == record->point.stream &&
        event->recorded.count == record->point.count)
        clock_gettime(CLOCK_MONOTONIC, &event->time);
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    EMU_LOCK();
    EMU_TRY(check_event(event));
    EMU_TRY(emu_resolve_stream(stream, &stream));
    EMU_REQUIRE(event->device == stream->device, cudaErrorInvalidResourceHandle,
                "an event of device %d was recorded on a stream of another device, number %d",
                event->device, stream->device);
    recording *record = emu_enqueue(stream, note_time, sizeof *record, (emu_span){0});
    *record = (recording){event, end_of(stream)};
    event->recorded = record->point;
    event->polled = false;
    return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    EMU_LOCK();
    EMU_TRY(check_event(event));
    run_to(event->recorded);
    return emu_device_status(event->device);
}

static cudaError_t poll_event(cudaEvent_t event) {
    EMU_LOCK();
    EMU_TRY(check_event(event));
    if (!is_passed(event->recorded) && !event->polled) {
        event->polled = true;
        return cudaErrorNotReady;
    }
    return cudaEventSynchronize(event);
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
    return yield_unless_ready(poll_event(event));
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end) {
    EMU_LOCK();
    EMU_TRY(emu_check_context(emu_current_device));
    EMU_REQUIRE_POINTER(ms);
    EMU_TRY(check_event(start));
    EMU_TRY(check_event(end));
    EMU_REQUIRE(start->timed && end->timed && start->recorded.stream && end->recorded.stream &&
                    start->device == end->device,
                cudaErrorInvalidResourceHandle,
                "an elapsed time needs two recorded events of one device, with timing enabled");
    if (!is_passed(start->recorded) || !is_passed(end->recorded)) return cudaErrorNotReady;
    *ms = (float)((double)(end->time.tv_sec - start->time.tv_sec) * 1e3 +
                  (double)(end->time.tv_nsec - start->time.tv_nsec) * 1e-6);
    return cudaSuccess;
}
