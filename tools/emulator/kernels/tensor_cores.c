#include "kernels/tensor_cores.h"

#include "include/emulated_tensor_cores.h"
#include "kernels/access.h"

#include <math.h>
#include <string.h>

enum {
    CHUNK_BYTES = 16,
    // A card aligns dynamic shared memory only as far as the kernel declares, so this address is
    // deliberately no multiple of 256.
    FIRST_SHARED_ADDRESS = 1024 + 128,
    MOST_COPIES = 128,
    MOST_PRODUCTS = 8,
    WGMMA_SUMS = 32,
    TERMS = 16,
};

typedef struct {
    float *registers;
    float values[WGMMA_SUMS];
    unsigned commit; // that covers it
} unfinished_product;

typedef struct {
    int copy_count, product_count;
    unsigned commits;
    unfinished_product products[MOST_PRODUCTS];
    struct {
        void *to;
        char bytes[CHUNK_BYTES];
    } copies[MOST_COPIES];
} thread_state;

// What a lane brings to an instruction of its whole warp.
typedef struct {
    void *result;
    const uint32_t *a, *b;
    uint32_t address;
} operands;

static thread_state threads[EMU_MAX_BLOCK_THREADS];
static operands lanes_of_block[EMU_MAX_BLOCK_THREADS];
static int arrivals[EMU_MAX_BLOCK_THREADS / EMU_WARP_SIZE];
static bool is_used, drops_a_term, skips_tanh;

void emu_reset_tensor_cores(void) {
    drops_a_term = emu_is_wrong("tensor-cores");
    skips_tanh = emu_is_wrong("tanh");
    if (!is_used) return;
    is_used = false;
    memset(arrivals, 0, sizeof arrivals);
    for (size_t t = 0; t < EMU_COUNT(threads); t++)
        threads[t].copy_count = threads[t].product_count = 0;
}

static unsigned own_number(void) {
    is_used = true;
    return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

bool emu_has_wgmma(void) {
    return emu_machine.capability == 90;
}

float emu_tanh(float x) {
    if (skips_tanh) return x;
    int exponent = 0;
    float fraction = frexpf(tanhf(x), &exponent);
    return ldexpf(rintf(fraction * 0x1p11F), exponent - 11);
}

uint32_t emu_shared_address(const void *memory) {
    return (uint32_t)((const char *)memory - tg_dynamic_shared) + FIRST_SHARED_ADDRESS;
}

void *emu_shared_pointer(uint32_t address) {
    return tg_dynamic_shared + ((ptrdiff_t)address - FIRST_SHARED_ADDRESS);
}

static void *checked_chunk(const void *chunk, bool writes) {
    if ((uintptr_t)chunk % CHUNK_BYTES != 0)
        emu_kernel_fault(cudaErrorMisalignedAddress, "misaligned access to 16 bytes at %p", chunk);
    emu_check_access(chunk, CHUNK_BYTES, writes);
    return (void *)chunk;
}

void emu_copy_async(uint32_t to, const void *from) {
    thread_state *self = &threads[own_number()];
    if (self->copy_count == MOST_COPIES)
        emu_kernel_fault(cudaErrorLaunchFailure, "too many unfinished copies to emulate");
    void *target = checked_chunk(emu_shared_pointer(to), true);
    char *bytes = memset(self->copies[self->copy_count].bytes, 0, CHUNK_BYTES);
    if (from) memcpy(bytes, checked_chunk(from, false), CHUNK_BYTES);
    self->copies[self->copy_count++].to = memset(target, EMU_GARBAGE, CHUNK_BYTES);
}

void emu_wait_for_copies(void) {
    thread_state *self = &threads[own_number()];
    for (int c = 0; c < self->copy_count; c++)
        memcpy(self->copies[c].to, self->copies[c].bytes, CHUNK_BYTES);
    self->copy_count = 0;
}

// Gives the last lane to arrive the whole warp's operands, and the others NULL. Each then leaves.
static const operands *arrive(operands own) {
    unsigned number = own_number(), warp = number / EMU_WARP_SIZE;
    lanes_of_block[number] = own;
    if (++arrivals[warp] < EMU_WARP_SIZE) return NULL;
    arrivals[warp] = 0;
    return &lanes_of_block[(size_t)warp * EMU_WARP_SIZE];
}

static void leave(void) {
    emu_vote(EMU_SYNC_WARP, ~0U, 0);
}

// Lane l gets two neighbours from row l / 4 of each matrix, or of its transpose.
void emu_ldmatrix(uint32_t *words, uint32_t row, bool transposes) {
    checked_chunk(emu_shared_pointer(row), false);
    const operands *lanes = arrive((operands){.result = words, .address = row});
    for (int m = 0; m < 4 && lanes; m++) {
        uint16_t matrix[8][8];
        for (int r = 0; r < 8; r++)
            memcpy(matrix[r], emu_shared_pointer(lanes[8 * m + r].address), CHUNK_BYTES);
        for (int l = 0; l < EMU_WARP_SIZE; l++) {
            int r = l / 4, c = l % 4 * 2;
            ((uint32_t *)lanes[l].result)[m] =
                transposes ? matrix[c][r] | (uint32_t)matrix[c + 1][r] << 16
                           : matrix[r][c] | (uint32_t)matrix[r][c + 1] << 16;
        }
    }
    leave();
}

static float widened(uint32_t half) {
    float value;
    half <<= 16;
    memcpy(&value, &half, sizeof value);
    return value;
}

// A lane's four registers are the same two places in each 8 x 8 quarter, column by column.
static void gather_left_factor(const operands *lanes, float a[16][TERMS]) {
    for (int l = 0; l < EMU_WARP_SIZE; l++)
        for (int word = 0; word < 4; word++)
            for (int e = 0; e < 2; e++)
                a[l / 4 + word % 2 * 8][l % 4 * 2 + word / 2 * 8 + e] =
                    widened(lanes[l].a[word] >> 16 * e);
}

static inline void add_products(const operands *lanes, float a[16][TERMS], float b[TERMS][64],
                                int columns) {
    for (int row = 0; row < 16; row++) {
        float sums[64] = {0};
        for (int k = drops_a_term; k < TERMS; k++)
            for (int column = 0; column < columns; column++)
                sums[column] += a[row][k] * b[k][column];
        for (int column = 0; column < columns; column++) {
            float *of_lane = lanes[row % 8 * 4 + column % 8 / 2].result;
            of_lane[column / 8 * 4 + row / 8 * 2 + column % 2] += sums[column];
        }
    }
}

void emu_mma(float *sums, const uint32_t *a, const uint32_t *b) {
    const operands *lanes = arrive((operands){.result = sums, .a = a, .b = b});
    if (lanes) {
        float left[16][TERMS], right[TERMS][64];
        gather_left_factor(lanes, left);
        for (int l = 0; l < EMU_WARP_SIZE; l++)
            for (int word = 0; word < 2; word++)
                for (int e = 0; e < 2; e++)
                    right[l % 4 * 2 + word * 8 + e][l / 4] = widened(lanes[l].b[word] >> 16 * e);
        add_products(lanes, left, right, 8);
    }
    leave();
}

// Eight elements of a matrix with a descriptor: a chunk of one of its 128-byte lines in memory.
static const uint16_t *described_chunk(uint64_t descriptor, int line, int chunk) {
    enum { SWIZZLE_128 = 1, FIELD = 0x3FFF };
    if (descriptor >> 62 != SWIZZLE_128 || descriptor >> 46 & 0xFFFF)
        emu_kernel_fault(cudaErrorIllegalInstruction,
                         "only the 128-byte swizzle with no base offset is emulated");
    uint32_t start = (descriptor & FIELD) * 16, stride = (descriptor >> 32 & FIELD) * 16;
    uint32_t address = start + line / 8 * stride + line % 8 * 128 + chunk * CHUNK_BYTES;
    return checked_chunk(emu_shared_pointer(address ^ (address >> 3 & 0x70)), false);
}

static void multiply_for_warp(const operands *lanes, uint64_t a_descriptor, uint64_t b_descriptor,
                              bool transposes_b) {
    float left[16][TERMS], right[TERMS][64];
    int first_row = (int)(own_number() / EMU_WARP_SIZE % 4 * 16);
    if (lanes->a) gather_left_factor(lanes, left);
    for (int c = 0; c < 16 * 2 && !lanes->a; c++) {
        const uint16_t *chunk = described_chunk(a_descriptor, first_row + c / 2, c % 2);
        for (int e = 0; e < 8; e++) left[c / 2][c % 2 * 8 + e] = widened(chunk[e]);
    }
    for (int c = 0; c < 128; c++) {
        int line = transposes_b ? c / 8 : c / 2, first = transposes_b ? c % 8 * 8 : c % 2 * 8;
        const uint16_t *chunk = described_chunk(b_descriptor, line, first / 8);
        for (int e = 0; e < 8; e++)
            *(transposes_b ? &right[line][first + e] : &right[first + e][line]) = widened(chunk[e]);
    }
    add_products(lanes, left, right, 64);
}

// Products into the same registers may follow each other without a wait.
static unfinished_product *product_into(thread_state *self, float *registers) {
    for (int p = 0; p < self->product_count; p++)
        if (self->products[p].registers == registers) return &self->products[p];
    if (self->product_count == MOST_PRODUCTS)
        emu_kernel_fault(cudaErrorLaunchFailure, "too many unfinished products to emulate");
    unfinished_product *product = &self->products[self->product_count++];
    product->registers = registers;
    memcpy(product->values, registers, sizeof product->values);
    memset(registers, EMU_GARBAGE, sizeof product->values);
    return product;
}

void emu_wgmma(float *sums, const uint32_t *a, uint64_t a_descriptor, uint64_t b_descriptor,
               bool transposes_b, bool adds) {
    if (!emu_has_wgmma())
        emu_kernel_fault(cudaErrorIllegalInstruction, "wgmma needs compute capability 9.0");
    thread_state *self = &threads[own_number()];
    unfinished_product *product = product_into(self, sums);
    product->commit = self->commits + 1;
    if (!adds) memset(product->values, 0, sizeof product->values);
    const operands *lanes = arrive((operands){.result = product->values, .a = a});
    if (lanes) multiply_for_warp(lanes, a_descriptor, b_descriptor, transposes_b);
    leave();
}

void emu_wgmma_commit(void) {
    threads[own_number()].commits++;
}

void emu_wgmma_wait(int unfinished) {
    thread_state *self = &threads[own_number()];
    int kept = 0;
    for (const unfinished_product *product = self->products;
         product < self->products + self->product_count; product++) {
        if (product->commit + (unsigned)unfinished <= self->commits)
            memcpy(product->registers, product->values, sizeof product->values);
        else
            self->products[kept++] = *product;
    }
    self->product_count = kept;
}
