// Copies and fills. Each waits for as little as CUDA's "API synchronization behavior" allows.
#include "runtime/stream.h"

#include <dlfcn.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>

typedef struct {
    char *to;
    size_t to_pitch;
    const char *from; // NULL for a fill.
    size_t from_pitch;
    size_t width, height;
    int fill;
} transfer;

typedef enum { PAGEABLE, PINNED, DEVICE } place;
typedef enum { ASYNCHRONOUS, BLOCKING, DRY_RUN } manner;

static size_t extent(const transfer *t, size_t pitch) {
    return (t->height - 1) * pitch + t->width;
}

static bool open_side(const char *start, size_t bytes, int device) {
    if (!emu_is_device_address(start)) return true;
    char why[EMU_MESSAGE_BYTES];
    const emu_allocation *allocation = emu_find_allocation(start);
    if (emu_reach(allocation ? allocation->device : device, start, bytes, why).start) return true;
    emu_spoil(device, cudaErrorIllegalAddress, "a copy touched %p: %s", start, why);
    return false;
}

static void run_transfer(const void *arguments, int device) {
    const transfer *t = arguments;
    if (!open_side(t->to, extent(t, t->to_pitch), device)) return;
    if (t->from && !open_side(t->from, extent(t, t->from_pitch), device)) return;
    for (size_t row = 0; row < t->height; row++) {
        char *to = t->to + row * t->to_pitch;
        if (t->from)
            memmove(to, t->from + row * t->from_pitch, t->width);
        else
            memset(to, t->fill, t->width);
    }
}

static cudaError_t locate(const transfer *t, const char *start, size_t pitch, place *where) {
    EMU_REQUIRE(start, cudaErrorInvalidValue, "a copy or fill was given a null pointer");
    EMU_REQUIRE(t->width <= pitch && (t->height == 1 || pitch <= INT_MAX),
                cudaErrorInvalidPitchValue, "bad pitch %zu for rows of %zu bytes", pitch, t->width);
    const emu_allocation *allocation = emu_find_allocation(start);
    EMU_REQUIRE(allocation || !emu_is_device_address(start), cudaErrorInvalidValue,
                "a copy or fill was given %p, which is freed or outside any allocation", start);
    EMU_REQUIRE(
        !allocation || emu_span_holds(allocation->span, start, extent(t, pitch)),
        cudaErrorInvalidValue,
        "a copy or fill of %zu bytes at offset %td runs past the end of an allocation of %zu",
        extent(t, pitch), start - allocation->span.start, allocation->span.bytes);
    *where = !allocation ? PAGEABLE : allocation->kind == EMU_DEVICE_MEMORY ? DEVICE : PINNED;
    return cudaSuccess;
}

static cudaError_t check_direction(enum cudaMemcpyKind kind, place from, place to) {
    static const char *const names[] = {"host to host", "host to device", "device to host",
                                        "device to device"};
    if (kind == cudaMemcpyDefault) return cudaSuccess;
    EMU_REQUIRE((unsigned)kind < EMU_COUNT(names), cudaErrorInvalidMemcpyDirection,
                "%d is no direction for a copy", kind);
    unsigned actual = 2u * (from == DEVICE) + (to == DEVICE);
    EMU_REQUIRE((unsigned)kind == actual, cudaErrorInvalidValue,
                "a copy said to go from %s goes from %s", names[kind], names[actual]);
    return cudaSuccess;
}

// A pageable source is read at once, as the driver reads it into a staging buffer.
static void enqueue_staged(emu_stream *stream, transfer t) {
    transfer *queued =
        emu_enqueue(stream, run_transfer, sizeof t + t.width * t.height, (emu_span){0});
    char *staging = (char *)(queued + 1);
    transfer stage = {staging, t.width, t.from, t.from_pitch, t.width, t.height, 0};
    run_transfer(&stage, emu_stream_device(stream));
    *queued = (transfer){t.to, t.to_pitch, staging, t.width, t.width, t.height, 0};
}

static void tell_of_copy(const transfer *t, place from, place to) {
    if (from != DEVICE && to != DEVICE) return;
    emulated_event event = {
        .kind = EMULATED_HOST_COPY, .name = "memcpy", .bytes = (double)(t->width * t->height)};
    if (from == to) {
        bool stays = emu_find_allocation(t->from)->device == emu_find_allocation(t->to)->device;
        event.kind = stays ? EMULATED_DEVICE_COPY : EMULATED_PEER_COPY;
        if (stays) event.bytes *= 2;
    }
    emu_tell_witness(event);
}

// A card that computes nothing holds zeros. Whole pages of pinned memory are given back to the
// system, which zeroes them as well, so that what a card leaves on its host takes no room there.
static void read_zeros(const transfer *t, place to) {
    for (size_t row = 0; row < t->height; row++) {
        emu_span all = {t->to + row * t->to_pitch, t->width};
        emu_span pages = to == PINNED ? emu_own_pages(all) : (emu_span){0};
        if (pages.bytes == 0 || madvise(pages.start, pages.bytes, MADV_DONTNEED) != 0) {
            memset(all.start, 0, all.bytes);
            continue;
        }
        size_t before = (size_t)(pages.start - all.start), end = before + pages.bytes;
        memset(all.start, 0, before);
        if (end < all.bytes) memset(all.start + end, 0, all.bytes - end);
    }
}

static cudaError_t copy(transfer t, enum cudaMemcpyKind kind, cudaStream_t stream, manner how) {
    EMU_ENTER();
    EMU_TRY(emu_resolve_stream(stream, &stream));
    if (t.width == 0 || t.height == 0) return cudaSuccess;
    place from, to;
    EMU_TRY(locate(&t, t.from, t.from_pitch, &from));
    EMU_TRY(locate(&t, t.to, t.to_pitch, &to));
    EMU_TRY(check_direction(kind, from, to));
    if (how == DRY_RUN) return cudaSuccess;
    tell_of_copy(&t, from, to);
    if (emu_machine.counts_only && (from == DEVICE || to == DEVICE)) {
        if (to != DEVICE) read_zeros(&t, to);
        return cudaSuccess;
    }

    if (from == PAGEABLE && to == DEVICE) {
        if (how == BLOCKING) EMU_TRY(emu_finish_stream(stream));
        enqueue_staged(stream, t);
        return cudaSuccess;
    }
    bool waits = to == PAGEABLE || (from != DEVICE && to != DEVICE) ||
                 (how == BLOCKING && (from != DEVICE || to != DEVICE));
    emu_span result = {0};
    if (!waits && to == PINNED && (t.height == 1 || t.to_pitch == t.width))
        result = emu_own_pages((emu_span){t.to, t.width * t.height});
    *(transfer *)emu_enqueue(stream, run_transfer, sizeof t, result) = t;
    return waits ? emu_finish_stream(stream) : cudaSuccess;
}

// StarPU times the bus by moving a gigabyte of zeros each way between every two memories, before
// it has made any stream. Those bytes stay where they are, which saves up to a minute per start.
static manner blocking_unless_calibrating(const void *caller) {
    EMU_LOCK();
    Dl_info library;
    bool calibrating = !emu_any_stream_is_live() && dladdr(caller, &library) &&
                       strstr(library.dli_fname, "/libstarpu");
    return calibrating ? DRY_RUN : BLOCKING;
}

static transfer plane(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width,
                      size_t height) {
    return (transfer){to, to_pitch, from, from_pitch, width, height, 0};
}

static transfer line(void *to, const void *from, size_t bytes) {
    return plane(to, bytes, from, bytes, bytes, 1);
}

cudaError_t cudaMemcpy(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind) {
    return copy(line(dst, src, count), kind, NULL,
                blocking_unless_calibrating(__builtin_return_address(0)));
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
    return copy(line(dst, src, count), kind, stream, ASYNCHRONOUS);
}

cudaError_t cudaMemcpy2D(void *dst, size_t dpitch, const void *src, size_t spitch, size_t width,
                         size_t height, enum cudaMemcpyKind kind) {
    return copy(plane(dst, dpitch, src, spitch, width, height), kind, NULL, BLOCKING);
}

cudaError_t cudaMemcpy2DAsync(void *dst, size_t dpitch, const void *src, size_t spitch,
                              size_t width, size_t height, enum cudaMemcpyKind kind,
                              cudaStream_t stream) {
    return copy(plane(dst, dpitch, src, spitch, width, height), kind, stream, ASYNCHRONOUS);
}

static cudaError_t check_owner(const void *pointer, int device) {
    EMU_TRY(emu_check_device_number(device));
    const emu_allocation *allocation = emu_find_allocation(pointer);
    EMU_REQUIRE(!allocation || allocation->device == device, cudaErrorInvalidValue,
                "a copy names device %d for memory of another device, number %d", device,
                allocation->device);
    return cudaSuccess;
}

static cudaError_t copy_to_peer(transfer t, int to, int from, cudaStream_t stream, manner how) {
    EMU_LOCK();
    EMU_TRY(check_owner(t.to, to));
    EMU_TRY(check_owner(t.from, from));
    return copy(t, cudaMemcpyDeviceToDevice, stream, how);
}

cudaError_t cudaMemcpyPeer(void *dst, int dstDevice, const void *src, int srcDevice, size_t count) {
    return copy_to_peer(line(dst, src, count), dstDevice, srcDevice, NULL,
                        blocking_unless_calibrating(__builtin_return_address(0)));
}

cudaError_t cudaMemcpyPeerAsync(void *dst, int dstDevice, const void *src, int srcDevice,
                                size_t count, cudaStream_t stream) {
    return copy_to_peer(line(dst, src, count), dstDevice, srcDevice, stream, ASYNCHRONOUS);
}

static char *slice_start(struct cudaPitchedPtr box, struct cudaPos corner, size_t slice) {
    return (char *)box.ptr + ((corner.z + slice) * box.ysize + corner.y) * box.pitch + corner.x;
}

cudaError_t cudaMemcpy3DPeerAsync(const struct cudaMemcpy3DPeerParms *p, cudaStream_t stream) {
    EMU_REQUIRE(p && p->srcPtr.ptr && p->dstPtr.ptr && !p->srcArray && !p->dstArray,
                cudaErrorInvalidValue, "a 3D copy needs two pitched pointers and no arrays");
    for (size_t slice = 0; slice < p->extent.depth; slice++) {
        transfer t = plane(slice_start(p->dstPtr, p->dstPos, slice), p->dstPtr.pitch,
                           slice_start(p->srcPtr, p->srcPos, slice), p->srcPtr.pitch,
                           p->extent.width, p->extent.height);
        EMU_TRY(copy_to_peer(t, p->dstDevice, p->srcDevice, stream, ASYNCHRONOUS));
    }
    return cudaSuccess;
}

cudaError_t cudaMemcpy3DPeer(const struct cudaMemcpy3DPeerParms *p) {
    return cudaMemcpy3DPeerAsync(p, NULL);
}

static cudaError_t fill(transfer t, cudaStream_t stream, manner how) {
    EMU_ENTER();
    EMU_TRY(emu_resolve_stream(stream, &stream));
    if (t.width == 0 || t.height == 0) return cudaSuccess;
    place to;
    EMU_TRY(locate(&t, t.to, t.to_pitch, &to));
    EMU_REQUIRE(to != PAGEABLE, cudaErrorInvalidValue, "a fill was given the host pointer %p",
                t.to);
    if (to == DEVICE) EMU_TRY(check_owner(t.to, emu_stream_device(stream)));
    if (how == DRY_RUN) return cudaSuccess;
    emu_tell_witness((emulated_event){
        .kind = EMULATED_FILL, .name = "memset", .bytes = (double)(t.width * t.height)});
    if (emu_machine.counts_only && to == DEVICE) return cudaSuccess;
    *(transfer *)emu_enqueue(stream, run_transfer, sizeof t, (emu_span){0}) = t;
    return how == BLOCKING && to == PINNED ? emu_finish_stream(stream) : cudaSuccess;
}

cudaError_t cudaMemset(void *devPtr, int value, size_t count) {
    return fill((transfer){devPtr, count, NULL, 0, count, 1, value}, NULL,
                blocking_unless_calibrating(__builtin_return_address(0)));
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream) {
    return cudaMemset2DAsync(devPtr, count, value, count, 1, stream);
}

cudaError_t cudaMemset2DAsync(void *devPtr, size_t pitch, int value, size_t width, size_t height,
                              cudaStream_t stream) {
    return fill((transfer){devPtr, pitch, NULL, 0, width, height, value}, stream, ASYNCHRONOUS);
}
