#include "runtime/memory.h"

#include "runtime/stream.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    // Device memory is opened, and filled with garbage, a piece at a time, so that the untouched
    // part of a large allocation costs nothing.
    PIECE_BYTES = 128 << 10,
    GAP_BYTES = 64 << 10,
    RESERVED = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
};

// Addresses are handed out in rotation, so a freed one stays invalid for a long time.
static emu_span arena = {.bytes = (size_t)256 << 30};
static char *next_address;

static emu_allocation *allocations; // Sorted by address.
static size_t allocation_count, allocation_capacity;

static emu_span *open_spans;
static size_t open_count, open_capacity;
static uint64_t opening = 1;

static size_t whole_pages(size_t bytes) {
    return (bytes + EMU_PAGE_BYTES - 1) / EMU_PAGE_BYTES * EMU_PAGE_BYTES;
}

static void *make_room(void *array, size_t count, size_t *capacity, size_t element_bytes) {
    if (count < *capacity) return array;
    *capacity = 2 * count + 16;
    void *larger = emu_allocate(*capacity * element_bytes);
    if (array) memcpy(larger, array, count * element_bytes);
    free(array);
    return larger;
}

// How many allocations start at or below the address.
static size_t rank_of(const void *address) {
    size_t low = 0, high = allocation_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if ((uintptr_t)allocations[middle].span.start <= (uintptr_t)address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static emu_allocation *last_overlapping(const void *address, size_t bytes) {
    size_t rank = rank_of((const char *)address + bytes - 1);
    if (rank == 0) return NULL;
    emu_allocation *last = &allocations[rank - 1];
    return (uintptr_t)last->span.start + last->span.bytes > (uintptr_t)address ? last : NULL;
}

emu_allocation *emu_find_allocation(const void *address) {
    return address ? last_overlapping(address, 1) : NULL;
}

bool emu_is_device_address(const void *address) {
    return arena.start && emu_span_holds(arena, address, 1);
}

static void insert(emu_allocation allocation) {
    allocations = make_room(allocations, allocation_count, &allocation_capacity, sizeof allocation);
    size_t rank = rank_of(allocation.span.start);
    memmove(allocations + rank + 1, allocations + rank,
            (allocation_count++ - rank) * sizeof allocation);
    allocations[rank] = allocation;
    emu_watch_host_access();
}

static void release(emu_allocation *allocation) {
    emu_span span = allocation->span;
    if (allocation->kind == EMU_DEVICE_MEMORY) {
        if (mmap(span.start, span.bytes, PROT_NONE, RESERVED | MAP_FIXED, -1, 0) == MAP_FAILED)
            abort();
        emu_devices[allocation->device].used_bytes -= span.bytes;
        free(allocation->opened);
    } else if (allocation->kind == EMU_PINNED_MEMORY) {
        munmap(span.start, span.bytes);
    }
    size_t later = --allocation_count - (size_t)(allocation - allocations);
    memmove(allocation, allocation + 1, later * sizeof *allocation);
}

void emu_protect(emu_span pages, bool accessible) {
    if (pages.bytes == 0) return;
    if (mprotect(pages.start, pages.bytes, accessible ? PROT_READ | PROT_WRITE : PROT_NONE) != 0) {
        emu_complain("cannot change the protection of %p: %s", pages.start, strerror(errno));
        abort();
    }
}

emu_span emu_own_pages(emu_span pinned) {
    const emu_allocation *allocation = emu_find_allocation(pinned.start);
    uintptr_t start = (uintptr_t)pinned.start, end = start + pinned.bytes;
    if (allocation->kind == EMU_PINNED_MEMORY &&
        end == (uintptr_t)allocation->span.start + allocation->span.bytes)
        end = whole_pages(end);
    uintptr_t first = whole_pages(start), last = end - end % EMU_PAGE_BYTES;
    return first < last ? (emu_span){pinned.start + (first - start), last - first} : (emu_span){0};
}

static emu_span pieces(const emu_allocation *allocation, size_t first, size_t end) {
    size_t limit = end * PIECE_BYTES;
    if (limit > allocation->span.bytes) limit = allocation->span.bytes;
    return (emu_span){allocation->span.start + first * PIECE_BYTES, limit - first * PIECE_BYTES};
}

static emu_span open_range(emu_allocation *allocation, const char *address, size_t bytes) {
    size_t offset = (size_t)(address - allocation->span.start);
    size_t first = offset / PIECE_BYTES, end = (offset + bytes - 1) / PIECE_BYTES + 1;
    emu_span span = pieces(allocation, first, end);
    while (first < end && allocation->opened[first] == opening) first++;
    if (first == end) return span;

    emu_protect(span, true);
    open_spans = make_room(open_spans, open_count, &open_capacity, sizeof span);
    open_spans[open_count++] = span;
    for (size_t i = first; i < end; i++) {
        emu_span piece = pieces(allocation, i, i + 1);
        if (allocation->opened[i] == 0) memset(piece.start, EMU_GARBAGE, piece.bytes);
        allocation->opened[i] = opening;
    }
    return span;
}

void emu_close_device_memory(void) {
    if (open_count == 0) return;
    while (open_count > 0) emu_protect(open_spans[--open_count], false);
    opening++;
}

static void explain_stray(const char *address, char why[EMU_MESSAGE_BYTES]) {
    if (!emu_is_device_address(address)) {
        snprintf(why, EMU_MESSAGE_BYTES, "%s",
                 (uintptr_t)address < GAP_BYTES ? "a null pointer" : "a host pointer");
        return;
    }
    const emu_allocation *near = last_overlapping(address - GAP_BYTES / 2, GAP_BYTES);
    if (!near) {
        snprintf(why, EMU_MESSAGE_BYTES, "device memory that is freed or was never allocated");
        return;
    }
    snprintf(why, EMU_MESSAGE_BYTES, "%s of an allocation of %zu bytes, at offset %td",
             address < near->span.start ? "before the start" : "past the end", near->span.bytes,
             address - near->span.start);
}

emu_span emu_reach(int device, const void *address, size_t bytes, char why[EMU_MESSAGE_BYTES]) {
    emu_allocation *allocation = emu_find_allocation(address);
    if (!allocation) {
        explain_stray(address, why);
    } else if (!emu_span_holds(allocation->span, address, bytes)) {
        snprintf(why, EMU_MESSAGE_BYTES,
                 "a range that runs past the end of an allocation of %zu bytes",
                 allocation->span.bytes);
    } else if (allocation->kind != EMU_DEVICE_MEMORY) {
        if (allocation->mapped) return allocation->span;
        snprintf(why, EMU_MESSAGE_BYTES, "a host pointer, pinned but not mapped");
    } else if (allocation->device != device) {
        snprintf(why, EMU_MESSAGE_BYTES, "memory of another device, number %d", allocation->device);
    } else {
        return open_range(allocation, address, bytes);
    }
    return (emu_span){0};
}

static char *find_free_addresses(size_t bytes) {
    if (!arena.start) {
        if (emu_machine.counts_only) arena.bytes *= 16;
        void *reserved = mmap(NULL, arena.bytes, PROT_NONE, RESERVED, -1, 0);
        if (reserved == MAP_FAILED) return NULL;
        next_address = arena.start = reserved;
    }
    size_t needed = GAP_BYTES + whole_pages(bytes) + GAP_BYTES;
    for (int laps = 0; laps < 2; laps++, next_address = arena.start) {
        while (emu_span_holds(arena, next_address, needed)) {
            const emu_allocation *taken = last_overlapping(next_address, needed);
            if (!taken) {
                char *start = next_address + GAP_BYTES;
                next_address = start + whole_pages(bytes);
                return start;
            }
            next_address = taken->span.start + whole_pages(taken->span.bytes);
        }
    }
    return NULL;
}

static size_t free_bytes(void) {
    size_t used = emu_devices[emu_current_device].used_bytes + emu_machine.held_bytes;
    return used < emu_machine.memory_bytes ? emu_machine.memory_bytes - used : 0;
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total) {
    EMU_ENTER();
    if (free) *free = free_bytes();
    if (total) *total = emu_machine.memory_bytes;
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **devPtr, size_t size) {
    EMU_ENTER();
    EMU_REQUIRE_POINTER(devPtr);
    *devPtr = NULL;
    if (size == 0) return cudaSuccess;
    EMU_REQUIRE(!emu_failure_is_due(EMULATED_ALLOCATION), cudaErrorMemoryAllocation,
                "injected failure of an allocation of %zu bytes", size);
    EMU_REQUIRE(size <= free_bytes(), cudaErrorMemoryAllocation,
                "memory exhausted on device %d: %zu bytes wanted, %zu free", emu_current_device,
                size, free_bytes());
    char *start = find_free_addresses(size);
    EMU_REQUIRE(start, cudaErrorMemoryAllocation, "the host has no addresses for %zu bytes", size);
    insert((emu_allocation){.span = {start, size},
                            .kind = EMU_DEVICE_MEMORY,
                            .device = emu_current_device,
                            .opened = emu_allocate((size / PIECE_BYTES + 1) * sizeof(uint64_t))});
    emu_devices[emu_current_device].used_bytes += size;
    *devPtr = start;
    emu_tell_witness(
        (emulated_event){.kind = EMULATED_NEW_MEMORY, .name = __func__, .bytes = (double)size});
    return cudaSuccess;
}

// As on a card, a release first waits for the work that might use the memory.
static bool wait_and_release(void *start, emu_memory_kind kind) {
    emu_allocation *allocation = emu_find_allocation(start);
    if (!allocation || allocation->span.start != start || allocation->kind != kind) return false;
    for (int device = 0; device < EMU_MAX_DEVICES; device++)
        if (kind != EMU_DEVICE_MEMORY || device == allocation->device) emu_finish_device(device);
    release(allocation);
    return true;
}

cudaError_t cudaFree(void *devPtr) {
    EMU_ENTER();
    EMU_REQUIRE(!devPtr || wait_and_release(devPtr, EMU_DEVICE_MEMORY), cudaErrorInvalidValue,
                "cudaFree: %p is not a live result of cudaMalloc", devPtr);
    return emu_device_status(emu_current_device);
}

void emu_free_device_memory(int device) {
    for (size_t i = allocation_count; i-- > 0;)
        if (allocations[i].kind == EMU_DEVICE_MEMORY && allocations[i].device == device)
            release(&allocations[i]);
}

cudaError_t cudaHostAlloc(void **pHost, size_t size, unsigned flags) {
    EMU_ENTER();
    EMU_REQUIRE_POINTER(pHost);
    unsigned known = cudaHostAllocPortable | cudaHostAllocMapped | cudaHostAllocWriteCombined;
    EMU_REQUIRE(!(flags & ~known), cudaErrorInvalidValue, "cudaHostAlloc: bad flags %#x", flags);
    *pHost = NULL;
    if (size == 0) return cudaSuccess;
    EMU_REQUIRE(!emu_failure_is_due(EMULATED_HOST_ALLOCATION), cudaErrorMemoryAllocation,
                "injected failure of a pinned allocation of %zu bytes", size);
    char *start = mmap(NULL, size, PROT_READ | PROT_WRITE,
                       emu_machine.counts_only ? RESERVED : MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EMU_REQUIRE(start != MAP_FAILED, cudaErrorMemoryAllocation, "the host cannot pin %zu bytes",
                size);
    // StarPU pins pools of tens of megabytes and touches little of them, so only the start is
    // filled with garbage.
    memset(start, EMU_GARBAGE, size < PIECE_BYTES ? size : PIECE_BYTES);
    insert((emu_allocation){.span = {start, size},
                            .kind = EMU_PINNED_MEMORY,
                            .device = emu_current_device,
                            .mapped = flags & cudaHostAllocMapped});
    *pHost = start;
    emu_tell_witness(
        (emulated_event){.kind = EMULATED_NEW_MEMORY, .name = __func__, .bytes = (double)size});
    return cudaSuccess;
}

cudaError_t cudaMallocHost(void **ptr, size_t size) {
    return cudaHostAlloc(ptr, size, cudaHostAllocDefault);
}

cudaError_t cudaFreeHost(void *ptr) {
    EMU_ENTER();
    EMU_REQUIRE(!ptr || wait_and_release(ptr, EMU_PINNED_MEMORY), cudaErrorInvalidValue,
                "cudaFreeHost: %p is not a live result of cudaHostAlloc", ptr);
    return cudaSuccess;
}

cudaError_t cudaHostRegister(void *ptr, size_t size, unsigned flags) {
    EMU_ENTER();
    EMU_REQUIRE(ptr && size > 0 && !emu_is_device_address(ptr), cudaErrorInvalidValue,
                "cudaHostRegister: %zu bytes at %p are not host memory", size, ptr);
    EMU_REQUIRE(!last_overlapping(ptr, size), cudaErrorHostMemoryAlreadyRegistered,
                "cudaHostRegister: some of %zu bytes at %p are pinned already", size, ptr);
    insert((emu_allocation){.span = {ptr, size},
                            .kind = EMU_REGISTERED_MEMORY,
                            .device = emu_current_device,
                            .mapped = flags & cudaHostRegisterMapped});
    return cudaSuccess;
}

cudaError_t cudaHostUnregister(void *ptr) {
    EMU_ENTER();
    EMU_REQUIRE(wait_and_release(ptr, EMU_REGISTERED_MEMORY), cudaErrorHostMemoryNotRegistered,
                "cudaHostUnregister: %p was not registered", ptr);
    return cudaSuccess;
}

cudaError_t cudaHostGetDevicePointer(void **pDevice, void *pHost, unsigned flags) {
    EMU_ENTER();
    EMU_REQUIRE_POINTER(pDevice);
    emu_allocation *allocation = emu_find_allocation(pHost);
    EMU_REQUIRE(flags == 0 && allocation && allocation->kind != EMU_DEVICE_MEMORY,
                cudaErrorInvalidValue, "cudaHostGetDevicePointer: %p is not pinned", pHost);
    allocation->mapped = true;
    *pDevice = pHost;
    return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *ptr) {
    EMU_ENTER();
    EMU_REQUIRE_POINTER(attributes);
    const emu_allocation *allocation = emu_find_allocation(ptr);
    bool on_device = allocation && allocation->kind == EMU_DEVICE_MEMORY;
    *attributes = (struct cudaPointerAttributes){
        .type = on_device    ? cudaMemoryTypeDevice
                : allocation ? cudaMemoryTypeHost
                             : cudaMemoryTypeUnregistered,
        .device = allocation ? allocation->device : cudaInvalidDeviceId,
        .devicePointer = allocation ? (void *)ptr : NULL,
        .hostPointer = on_device ? NULL : (void *)ptr,
    };
    return cudaSuccess;
}
