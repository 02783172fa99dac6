// Device and pinned memory. Device pages are protected, so that the host faults if it touches them.
// They are opened, which is to say made accessible, only while emulated work uses them. Everything
// here needs the lock of state.h.
#ifndef TILEGRAD_EMULATOR_MEMORY_H
#define TILEGRAD_EMULATOR_MEMORY_H

#include "runtime/state.h"

enum { EMU_PAGE_BYTES = 4096 };

typedef struct {
    char *start;
    size_t bytes;
} emu_span;

typedef enum { EMU_DEVICE_MEMORY, EMU_PINNED_MEMORY, EMU_REGISTERED_MEMORY } emu_memory_kind;

typedef struct {
    emu_span span;
    emu_memory_kind kind;
    int device;
    // Whether kernels may use this host memory.
    bool mapped;
    // For each piece of device memory, when it was last opened; 0 if never.
    uint64_t *opened;
} emu_allocation;

static inline bool emu_span_holds(emu_span span, const void *address, size_t bytes) {
    size_t offset = (uintptr_t)address - (uintptr_t)span.start;
    return offset < span.bytes && bytes <= span.bytes - offset;
}

// True also of freed memory and of the gaps between allocations.
bool emu_is_device_address(const void *address);

// The allocation that holds the address, or NULL. Valid until the next allocation or release.
emu_allocation *emu_find_allocation(const void *address);

// Lets work on a device use a range, until the lock is released. Returns a span around it that is
// just as usable or, if the device may not use the range, an empty one and the reason in `why`.
emu_span emu_reach(int device, const void *address, size_t bytes, char why[EMU_MESSAGE_BYTES]);

void emu_close_device_memory(void);
void emu_free_device_memory(int device);

// The pages of a pinned range that hold nothing else, and so can be kept from the host.
emu_span emu_own_pages(emu_span pinned);
void emu_protect(emu_span pages, bool accessible);

// Installs the handler that explains the host's access to protected pages, unless it is in place.
// Test frameworks replace it around each test.
void emu_watch_host_access(void);

#endif
