#include "kernels/touches.h"

#include "runtime/stream.h"

#include <stdlib.h>

enum { LINE_BYTES = 64, FIRST_CAPACITY = 1 << 8 };

// A bit for each byte.
typedef struct {
    uintptr_t number; // 0 for a free place.
    uint64_t read, written;
} line;

bool emu_is_measuring;
static bool measures_launches;

// A hash table with open addressing, at most half full.
static struct {
    line *lines;
    size_t count, capacity;
    double library_bytes;
} touched;

static line *place_of(uintptr_t number) {
    size_t at = number * 0x9e3779b97f4a7c15 >> 32;
    for (;; at++) {
        line *place = &touched.lines[at & (touched.capacity - 1)];
        if (place->number == number || place->number == 0) return place;
    }
}

static void grow(void) {
    line *old = touched.lines;
    size_t old_capacity = touched.capacity;
    touched.capacity = old ? 4 * old_capacity : FIRST_CAPACITY;
    touched.lines = emu_allocate(touched.capacity * sizeof *old);
    for (size_t i = 0; old && i < old_capacity; i++)
        if (old[i].number) *place_of(old[i].number) = old[i];
    free(old);
}

// A read of bytes that the launch has itself written is not counted, since a card may serve it from
// its cache.
void emu_note_touch(const void *address, size_t bytes, bool reads, bool writes) {
    if (!emu_is_device_address(address)) return;
    for (uintptr_t at = (uintptr_t)address, end = at + bytes; at < end;) {
        size_t first = at % LINE_BYTES;
        size_t count = end - at < LINE_BYTES - first ? end - at : LINE_BYTES - first;
        uint64_t bits = UINT64_MAX >> (LINE_BYTES - count) << first;
        if (2 * touched.count >= touched.capacity) grow();
        line *own = place_of(at / LINE_BYTES);
        touched.count += own->number == 0;
        own->number = at / LINE_BYTES;
        if (reads) own->read |= bits & ~own->written;
        if (writes) own->written |= bits;
        at += count;
    }
}

void emu_note_bytes(double bytes) {
    touched.library_bytes += bytes;
}

static double take_total(void) {
    double bytes = touched.library_bytes;
    for (size_t i = 0; i < touched.capacity; i++)
        bytes += __builtin_popcountll(touched.lines[i].read) +
                 __builtin_popcountll(touched.lines[i].written);
    free(touched.lines);
    touched = (__typeof__(touched)){0};
    return bytes;
}

void emulated_measure_launches(void) {
    EMU_LOCK();
    measures_launches = true;
}

// While launches are measured, each runs at once. So finishing the stream runs no launch but this.
void emu_tell_of_launch(cudaStream_t stream, emulated_event event) {
    if (measures_launches && emu_resolve_stream(stream, &stream) == cudaSuccess) {
        emu_is_measuring = true;
        emu_finish_stream(stream);
        emu_is_measuring = false;
        event.bytes = take_total();
    }
    emu_tell_witness(event);
}
