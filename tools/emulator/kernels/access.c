#include "kernels/access.h"

#include "kernels/symbols.h"
#include "kernels/touches.h"

#include <stdlib.h>
#include <string.h>

enum { RECENT_SPANS = 8, HINTS = 256, MAX_SHARED_VARIABLES = 256 };

_Thread_local bool emu_in_kernel;
emu_span emu_local_memory;

_Thread_local _Alignas(128) char tg_dynamic_shared[EMU_MAX_SHARED_BYTES];

static struct {
    const emu_grid *grid;
    int device;
    // Spans already found good, which spare most accesses the search.
    emu_span recent[RECENT_SPANS];
    unsigned replaced;
    // The recent span to try first, by a hash of the address.
    unsigned char hints[HINTS];
    const char *touched_shared[MAX_SHARED_VARIABLES];
    size_t touched_count;
} block;

void emu_begin_block_accesses(const emu_grid *grid, int device) {
    block.grid = grid;
    block.device = device;
    memset(block.recent, 0, sizeof block.recent);
    block.replaced = 0;
    block.touched_count = 0;
}

static void spoil_on_first_touch(emu_span shared) {
    for (size_t i = 0; i < block.touched_count; i++)
        if (block.touched_shared[i] == shared.start) return;
    if (block.touched_count == MAX_SHARED_VARIABLES)
        emu_kernel_fault(cudaErrorLaunchFailure, "too many shared variables to emulate");
    block.touched_shared[block.touched_count++] = shared.start;
    memset(shared.start, EMU_GARBAGE, shared.bytes);
}

static emu_span find_shared(const void *address) {
    emu_span dynamic = {tg_dynamic_shared, block.grid->dynamic_shared_bytes};
    return emu_span_holds(dynamic, address, 1) ? dynamic : emu_shared_variable(address);
}

static emu_span find_constant(const void *address) {
    const emu_span built_in[] = {
        block.grid->closure,
        {(char *)&threadIdx, sizeof threadIdx},
        {(char *)&blockIdx, sizeof blockIdx},
        {(char *)&blockDim, sizeof blockDim},
        {(char *)&gridDim, sizeof gridDim},
    };
    for (size_t i = 0; i < EMU_COUNT(built_in); i++)
        if (emu_span_holds(built_in[i], address, 1)) return built_in[i];
    return emu_constant_segment(address);
}

static emu_span search(const void *address, size_t bytes, const char *verb) {
    char why[EMU_MESSAGE_BYTES];
    emu_span span = {0};
    if (!emu_is_device_address(address)) {
        span = find_shared(address);
        if (span.start)
            spoil_on_first_touch(span);
        else
            span = find_constant(address);
    }
    if (!emu_span_holds(span, address, bytes)) span = emu_reach(block.device, address, bytes, why);
    if (!span.start)
        emu_kernel_fault(cudaErrorIllegalAddress, "%s %zu bytes at %p: %s", verb, bytes, address,
                         emu_is_thread_local(address) ? "outside the block's shared memory" : why);
    return span;
}

__attribute__((noinline)) static unsigned char find_recent(const void *address, size_t bytes,
                                                           const char *verb) {
    for (int i = 0; i < RECENT_SPANS; i++)
        if (emu_span_holds(block.recent[i], address, bytes)) return (unsigned char)i;
    unsigned char slot = block.replaced++ % RECENT_SPANS;
    block.recent[slot] = search(address, bytes, verb);
    return slot;
}

typedef enum { READ, WROTE, UPDATED } deed;

static inline void check(const volatile void *pointer, size_t bytes, deed done) {
    static const char *const verbs[] = {[READ] = "read", [WROTE] = "wrote", [UPDATED] = "updated"};
    const void *address = (const void *)pointer;
    if (!emu_in_kernel || emu_span_holds(emu_local_memory, address, bytes)) return;
    unsigned char *hint = &block.hints[(uintptr_t)address / EMU_PAGE_BYTES % HINTS];
    if (!emu_span_holds(block.recent[*hint], address, bytes))
        *hint = find_recent(address, bytes, verbs[done]);
    if (emu_is_measuring) emu_note_touch(address, bytes, done != WROTE, done != READ);
}

void emu_check_access(const void *address, size_t bytes, bool writes) {
    check(address, bytes, writes ? WROTE : READ);
}

void emu_check_unseen_access(const void *address) {
    if (!emu_is_device_address(address))
        emu_kernel_fault(cudaErrorIllegalAddress, "a forbidden access at %p", address);
    search(address, 1, "touched");
}

// The compiler chooses the names below, and declares them only to itself.
// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses)
#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC visibility push(hidden)

void __tsan_init(void) {}

void __tsan_read_range(void *address, size_t bytes) {
    if (bytes > 0) check(address, bytes, READ);
}

void __tsan_write_range(void *address, size_t bytes) {
    if (bytes > 0) check(address, bytes, WROTE);
}

#define ACCESS_HOOKS(bytes)                                                                        \
    void __tsan_read##bytes(void *address) {                                                       \
        check(address, bytes, READ);                                                               \
    }                                                                                              \
    void __tsan_write##bytes(void *address) {                                                      \
        check(address, bytes, WROTE);                                                              \
    }

ACCESS_HOOKS(1)
ACCESS_HOOKS(2)
ACCESS_HOOKS(4)
ACCESS_HOOKS(8)
ACCESS_HOOKS(16)

#define UPDATE_HOOK(bits, name, builtin)                                                           \
    uint##bits##_t __tsan_atomic##bits##_##name(volatile void *address, uint##bits##_t value,      \
                                                int order) {                                       \
        check(address, sizeof value, UPDATED);                                                     \
        return builtin((volatile uint##bits##_t *)address, value, order);                          \
    }

#define ATOMIC_HOOKS(bits)                                                                         \
    UPDATE_HOOK(bits, exchange, __atomic_exchange_n)                                               \
    UPDATE_HOOK(bits, fetch_add, __atomic_fetch_add)                                               \
    UPDATE_HOOK(bits, fetch_sub, __atomic_fetch_sub)                                               \
    UPDATE_HOOK(bits, fetch_and, __atomic_fetch_and)                                               \
    UPDATE_HOOK(bits, fetch_or, __atomic_fetch_or)                                                 \
    UPDATE_HOOK(bits, fetch_xor, __atomic_fetch_xor)                                               \
    uint##bits##_t __tsan_atomic##bits##_load(const volatile void *address, int order) {           \
        check(address, (bits) / 8, READ);                                                          \
        return __atomic_load_n((const volatile uint##bits##_t *)address, order);                   \
    }                                                                                              \
    void __tsan_atomic##bits##_store(volatile void *address, uint##bits##_t value, int order) {    \
        check(address, sizeof value, WROTE);                                                       \
        __atomic_store_n((volatile uint##bits##_t *)address, value, order);                        \
    }                                                                                              \
    bool __tsan_atomic##bits##_compare_exchange_strong(                                            \
        volatile void *address, void *expected, uint##bits##_t value, int order, int otherwise) {  \
        check(address, sizeof value, UPDATED);                                                     \
        return __atomic_compare_exchange_n((volatile uint##bits##_t *)address,                     \
                                           (uint##bits##_t *)expected, value, false, order,        \
                                           otherwise);                                             \
    }

ATOMIC_HOOKS(8)
ATOMIC_HOOKS(16)
ATOMIC_HOOKS(32)
ATOMIC_HOOKS(64)

// What -fsanitize=alignment passes. It sees the source's types, before vectors are taken apart.
typedef struct {
    const char *file;
    uint32_t line, column;
    const struct {
        uint16_t kind, information;
        char name[];
    } * type;
    unsigned char log_alignment;
} misalignment;

void __ubsan_handle_type_mismatch_v1(void *data, void *address) {
    const misalignment *site = data;
    if (!emu_in_kernel) {
        emu_complain("%s:%u: the host made a misaligned access at %p", site->file, site->line,
                     address);
        abort();
    }
    emu_kernel_fault(cudaErrorMisalignedAddress,
                     "%s:%u: misaligned access to %s, which needs %u bytes' alignment, at %p",
                     site->file, site->line, site->type->name, 1u << site->log_alignment, address);
}

#pragma GCC visibility pop
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses)
