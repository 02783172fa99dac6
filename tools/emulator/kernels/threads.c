// Runs a grid one block at a time. Each thread is a fiber that runs until it exits or must wait.
#include "kernels/access.h"
#include "kernels/tensor_cores.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { STACK_BYTES = 256 << 10, SAVED_REGISTERS = 6 };

typedef struct {
    void *stack_pointer;
    char *stack;
    uint3 index;
    // The warp operation that the thread waits in. The value becomes its result.
    emu_warp_operation operation;
    unsigned mask, source_lane;
    uint64_t value;
} fiber;

typedef struct {
    unsigned alive, waiting;
} warp;

uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;

static fiber fibers[EMU_MAX_BLOCK_THREADS];
static warp warps[EMU_MAX_BLOCK_THREADS / EMU_WARP_SIZE];
static char *free_stacks[EMU_MAX_BLOCK_THREADS];
static unsigned free_stack_count;

static struct {
    const emu_grid *grid;
    int device;
    unsigned threads, exited, running;
    // Every other block runs its threads backwards, so that a missing barrier shows whichever of
    // two threads needs to go first.
    bool backwards, failed;
    unsigned ready[EMU_MAX_BLOCK_THREADS], ready_count;
    void *scheduler;
} block;

static struct {
    unsigned arrived;
    int votes, result, line;
    const char *file;
} barrier;

// Saves the registers that a callee must keep, and returns on the other stack. swapcontext would
// spend most of its time on the signal mask.
void emu_switch_stack(void **saved, void *target);
__asm__(".pushsection .text\n"
        ".local emu_switch_stack\n"
        "emu_switch_stack:\n"
        "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi)\n"
        "mov %rsi, %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "ret\n"
        ".popsection");

static void suspend(void) {
    emu_switch_stack(&fibers[block.running].stack_pointer, block.scheduler);
}

static void fail_block(cudaError_t error, const char *cause) {
    emu_spoil(block.device, error, "kernel %s, block (%u,%u,%u), thread (%u,%u,%u): %s",
              block.grid->name, blockIdx.x, blockIdx.y, blockIdx.z, threadIdx.x, threadIdx.y,
              threadIdx.z, cause);
    block.failed = true;
}

void emu_kernel_fault(cudaError_t error, const char *format, ...) {
    char cause[EMU_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    fail_block(error, cause);
    suspend();
    abort();
}

void emu_trap(void) {
    emu_kernel_fault(cudaErrorLaunchFailure, "trapped");
}

// The ready list is a stack, so threads go onto it against the order in which they should run.
static unsigned in_stacking_order(unsigned position, unsigned count) {
    return block.backwards ? position : count - 1 - position;
}

static void ready_all_threads(void) {
    for (unsigned i = 0; i < block.threads; i++)
        block.ready[block.ready_count++] = in_stacking_order(i, block.threads);
}

int emu_barrier(int predicate, const char *file, int line) {
    if (barrier.arrived > 0 &&
        (line != barrier.line || (file != barrier.file && strcmp(file, barrier.file) != 0)))
        emu_kernel_fault(cudaErrorIllegalInstruction,
                         "divergent barrier: this thread is at %s:%d, and others at %s:%d", file,
                         line, barrier.file, barrier.line);
    barrier.file = file;
    barrier.line = line;
    barrier.votes += predicate != 0;
    if (++barrier.arrived == block.threads) {
        barrier.result = barrier.votes;
        barrier.arrived = 0;
        barrier.votes = 0;
        ready_all_threads();
    }
    suspend();
    return barrier.result;
}

// Completes the operation that a lane waits in, if all the lanes that it needs have joined it.
static void try_to_complete(unsigned warp_index, unsigned waiter) {
    warp *own = &warps[warp_index];
    fiber *lanes = &fibers[(size_t)warp_index * EMU_WARP_SIZE];
    unsigned mask = lanes[waiter].mask, members = mask & own->alive, ballot = 0;
    emu_warp_operation operation = lanes[waiter].operation;
    if (members & ~own->waiting) return;

    uint64_t values[EMU_WARP_SIZE];
    memset(values, EMU_GARBAGE, sizeof values);
    for (unsigned lane = 0; lane < EMU_WARP_SIZE; lane++) {
        if (!(members >> lane & 1)) continue;
        if (lanes[lane].mask != mask || lanes[lane].operation != operation) return;
        values[lane] = lanes[lane].value;
        ballot |= (unsigned)(values[lane] != 0) << lane;
    }
    own->waiting &= ~members;
    for (unsigned i = 0; i < EMU_WARP_SIZE; i++) {
        unsigned lane = in_stacking_order(i, EMU_WARP_SIZE);
        if (!(members >> lane & 1)) continue;
        lanes[lane].value =
            operation >= EMU_SHUFFLE_INDEX ? values[lanes[lane].source_lane] : ballot;
        block.ready[block.ready_count++] = warp_index * EMU_WARP_SIZE + lane;
    }
}

static uint64_t meet_warp(emu_warp_operation operation, unsigned mask, uint64_t value,
                          unsigned source_lane) {
    fiber *self = &fibers[block.running];
    unsigned lane = block.running % EMU_WARP_SIZE, warp_index = block.running / EMU_WARP_SIZE;
    if (!(mask >> lane & 1))
        emu_kernel_fault(cudaErrorIllegalInstruction,
                         "bad warp mask: %#010x leaves out the calling lane, %u", mask, lane);
    self->operation = operation;
    self->mask = mask;
    self->value = value;
    self->source_lane = source_lane;
    warps[warp_index].waiting |= 1u << lane;
    try_to_complete(warp_index, lane);
    suspend();
    return self->value;
}

unsigned emu_vote(emu_warp_operation operation, unsigned mask, int predicate) {
    return (unsigned)meet_warp(operation, mask, predicate != 0, 0);
}

uint64_t emu_shuffle(emu_warp_operation operation, unsigned mask, uint64_t value, unsigned operand,
                     int width) {
    if (width < 1 || width > EMU_WARP_SIZE || (width & (width - 1)))
        emu_kernel_fault(cudaErrorIllegalInstruction, "bad shuffle width %d", width);
    unsigned lane = block.running % EMU_WARP_SIZE, size = (unsigned)width;
    unsigned first = lane / size * size, end = first + size, source;
    operand %= EMU_WARP_SIZE;
    switch (operation) {
    case EMU_SHUFFLE_UP: source = lane >= first + operand ? lane - operand : lane; break;
    case EMU_SHUFFLE_DOWN: source = lane + operand; break;
    case EMU_SHUFFLE_XOR: source = lane ^ operand; break;
    default: source = first + operand % size; break;
    }
    return meet_warp(operation, mask, value, source < end ? source : lane);
}

static void run_thread(void) {
    block.grid->body(block.grid->closure.start);
    unsigned warp_index = block.running / EMU_WARP_SIZE;
    warp *own = &warps[warp_index];
    own->alive &= ~(1u << block.running % EMU_WARP_SIZE);
    for (unsigned lane = 0; own->waiting && lane < EMU_WARP_SIZE; lane++)
        if (own->waiting >> lane & 1) try_to_complete(warp_index, lane);
    block.exited++;
    free_stacks[free_stack_count++] = fibers[block.running].stack;
    fibers[block.running].stack = NULL;
    suspend();
}

static char *take_stack(void) {
    if (free_stack_count > 0) return free_stacks[--free_stack_count];
    char *stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (stack == MAP_FAILED) {
        emu_complain("cannot map a stack: %s", strerror(errno));
        abort();
    }
    emu_protect((emu_span){stack, EMU_PAGE_BYTES}, false);
    return stack;
}

static void start(fiber *self) {
    self->stack = take_stack();
    // Staggered, or all the stacks' tops would compete for the same few sets of the cache.
    size_t stagger = (size_t)(self - fibers) % 64 * 64;
    uintptr_t *top = (uintptr_t *)(self->stack + STACK_BYTES - stagger);
    *--top = 0;
    *--top = (uintptr_t)run_thread;
    self->stack_pointer = top - SAVED_REGISTERS;
}

static void explain_deadlock(void) {
    char cause[EMU_MESSAGE_BYTES];
    for (unsigned thread = 0; thread < block.threads; thread++) {
        if (!(warps[thread / EMU_WARP_SIZE].waiting >> thread % EMU_WARP_SIZE & 1)) continue;
        threadIdx = fibers[thread].index;
        snprintf(cause, sizeof cause,
                 "bad warp mask: %#010x names lanes that never make the same call with that mask",
                 fibers[thread].mask);
        fail_block(cudaErrorIllegalInstruction, cause);
        return;
    }
    snprintf(cause, sizeof cause, "divergent barrier: %u threads wait at %s:%d, and %u have exited",
             barrier.arrived, barrier.file, barrier.line, block.exited);
    fail_block(cudaErrorIllegalInstruction, cause);
}

static void run_block(void) {
    for (unsigned first = 0; first < block.threads; first += EMU_WARP_SIZE) {
        unsigned lanes = block.threads - first;
        warps[first / EMU_WARP_SIZE] =
            (warp){.alive = lanes < EMU_WARP_SIZE ? (1u << lanes) - 1 : ~0u};
    }
    block.exited = 0;
    block.backwards = !block.backwards;
    emu_begin_block_accesses(block.grid, block.device);
    ready_all_threads();
    while (block.ready_count > 0 && !block.failed) {
        block.running = block.ready[--block.ready_count];
        fiber *next = &fibers[block.running];
        if (!next->stack) start(next);
        threadIdx = next->index;
        emu_local_memory = (emu_span){next->stack, STACK_BYTES};
        emu_switch_stack(&block.scheduler, next->stack_pointer);
    }
    if (!block.failed && block.exited < block.threads) explain_deadlock();
}

static void abandon_block(void) {
    for (fiber *each = fibers; each < fibers + block.threads; each++) {
        if (each->stack) free_stacks[free_stack_count++] = each->stack;
        each->stack = NULL;
    }
    block.ready_count = 0;
    barrier.arrived = 0;
    barrier.votes = 0;
}

static uint3 unflatten(uint64_t position, dim3 shape) {
    return (uint3){(unsigned)(position % shape.x), (unsigned)(position / shape.x % shape.y),
                   (unsigned)(position / shape.x / shape.y)};
}

void emu_run_grid(const emu_grid *grid, int device) {
    gridDim = grid->grid;
    blockDim = grid->block;
    block.grid = grid;
    block.device = device;
    block.threads = blockDim.x * blockDim.y * blockDim.z;
    block.failed = false;
    for (unsigned i = 0; i < block.threads; i++) fibers[i].index = unflatten(i, blockDim);

    emu_reset_tensor_cores();
    emu_watch_host_access();
    emu_in_kernel = true;
    uint64_t blocks = (uint64_t)gridDim.x * gridDim.y * gridDim.z;
    for (uint64_t i = 0; i < blocks && !block.failed; i++) {
        blockIdx = unflatten(i, gridDim);
        run_block();
    }
    emu_in_kernel = false;
    if (block.failed) abandon_block();
}
