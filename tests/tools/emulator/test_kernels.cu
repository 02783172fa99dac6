// Correct kernels give what a card would.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <curand_kernel.h>

// Random123 and cuRAND both define this helper, so one of them is renamed.
#define mulhilo32 random123_mulhilo32
#include <Random123/philox.h>

#include "tests/tools/emulator/support.h"

extern __shared__ __align__(16) unsigned char tg_dynamic_shared[];

constexpr unsigned all_lanes = ~0u;

static __global__ void number_threads(unsigned *out) {
    unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    // Warps are cut from the threads in this order, so lane 0 holds a multiple of 32.
    out[block * 60 + thread] = block * 60 + __shfl_sync(all_lanes, thread, 0) + thread % 32;
}

static void every_thread_has_its_own_index(void **) {
    unsigned expected[24 * 60], *out = device_array<unsigned>(COUNT(expected));
    for (unsigned i = 0; i < COUNT(expected); i++) expected[i] = i;
    assert_ok(launch(number_threads, dim3(2, 3, 4), dim3(5, 4, 3), out));
    assert_device_holds(out, expected, sizeof expected);
}

template <int threads> static __global__ void __launch_bounds__(threads, 1) sum_squares(int *out) {
    __shared__ int partial[threads];
    int i = threadIdx.x;
    partial[i] = (i + 1) * (i + 1) + blockIdx.x;
    for (int half = threads / 2; half > 0; half /= 2) {
        __syncthreads();
        if (i < half) partial[i] += partial[i + half];
    }
    int odd = __syncthreads_count(i % 2);
    if (i == threads - 1) out[blockIdx.x] = partial[0] + odd;
}

static void barriers_order_a_reduction(void **) {
    int *out = device_array<int>(3), sum = 1024 * 1025 / 2 * 2049 / 3 + 512;
    const int expected[] = {sum, sum + 1024, sum + 2048};
    assert_ok(launch(sum_squares<1024>, 3, 1024, out));
    assert_device_holds(out, expected, sizeof expected);
}

static __global__ void reverse(int *values, int count) {
    int *staged = reinterpret_cast<int *>(tg_dynamic_shared);
    for (int i = threadIdx.x; i < count; i += blockDim.x) staged[i] = i;
    __syncthreads();
    for (int i = threadIdx.x; i < count; i += blockDim.x) values[i] = staged[count - 1 - i];
}

static void large_dynamic_shared_memory_must_be_asked_for(void **) {
    static int expected[40000];
    int count = COUNT(expected), *values = device_array<int>(count);
    for (int i = 0; i < count; i++) expected[i] = count - 1 - i;
    cudaLaunchConfig_t config = {1, 96, sizeof expected};
    assert_caught(cudaLaunchKernelEx(&config, reverse, values, count), cudaErrorInvalidValue,
                  "160000 bytes of shared memory");
    assert_ok(cudaFuncSetAttribute(reverse, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                   sizeof expected));
    assert_ok(cudaLaunchKernelEx(&config, reverse, values, count));
    assert_device_holds(values, expected, sizeof expected);
}

static __global__ void read_unwritten(int *out, const int *fresh) {
    __shared__ int cells[2];
    out[2 * blockIdx.x] = cells[threadIdx.x];
    out[2 * blockIdx.x + 1] = *fresh;
    cells[0] = 5;
}

static void unwritten_memory_is_garbage(void **) {
    int *out = device_array<int>(4);
    assert_ok(cudaMemset(out, 0, 4 * sizeof *out));
    assert_ok(launch(read_unwritten, 2, 1, out, device_array<int>(1)));
    const int expected[] = {-1, -1, -1, -1};
    assert_device_holds(out, expected, sizeof expected);
}

static __global__ void broadcast_without_barrier(int *out) {
    __shared__ int value;
    if (threadIdx.x == 0) value = 1;
    if (threadIdx.x == 63) out[blockIdx.x] = value;
}

static void a_missing_barrier_spoils_the_result(void **) {
    int *out = device_array<int>(2), seen[2];
    assert_ok(launch(broadcast_without_barrier, 2, 64, out));
    download(seen, out, sizeof seen);
    assert_int_equal(seen[0] * seen[1], -1);
}

struct lane_results {
    int indexed, up, down, butterfly, half_warp;
    unsigned ballot;
    int any, all;
    double wide;
};

static __global__ void use_the_warp(lane_results *out) {
    int lane = threadIdx.x % warpSize;
    lane_results r;
    r.indexed = __shfl_sync(all_lanes, lane, 11, 8);
    r.up = __shfl_up_sync(all_lanes, lane, 3);
    r.down = __shfl_down_sync(all_lanes, lane, 2, 16);
    r.butterfly = __shfl_xor_sync(all_lanes, lane, 17, 16);
    r.half_warp = lane < 16 ? __shfl_sync(0xffff, lane, 5) : __shfl_sync(0xffff0000, lane, 20);
    r.any = __any_sync(all_lanes, threadIdx.x == 40);
    r.all = __all_sync(all_lanes, threadIdx.x != 40);
    r.wide = __shfl_xor_sync(all_lanes, lane + 0x1p40, 1);
    __syncwarp();
    out[threadIdx.x] = r;
    if (lane < 12) out[threadIdx.x].ballot = __ballot_sync(all_lanes, lane % 2);
}

static void shuffles_and_votes_follow_the_programming_guide(void **) {
    lane_results *out = device_array<lane_results>(64), seen[64];
    assert_ok(launch(use_the_warp, 2, 64, out));
    download(seen, out, sizeof seen);
    for (int thread = 0; thread < 64; thread++) {
        const lane_results &r = seen[thread];
        int lane = thread % 32;
        assert_int_equal(r.indexed, lane / 8 * 8 + 3);
        assert_int_equal(r.up, lane < 3 ? lane : lane - 3);
        assert_int_equal(r.down, lane % 16 < 14 ? lane + 2 : lane);
        assert_int_equal(r.butterfly, lane < 16 ? lane : lane ^ 17);
        assert_int_equal(r.half_warp, lane < 16 ? 5 : 20);
        assert_int_equal(r.any, thread >= 32);
        assert_int_equal(r.all, thread < 32);
        assert_true(r.wide == (lane ^ 1) + 0x1p40);
        if (lane < 12) assert_int_equal(r.ballot, 0xaaa);
    }
}

struct counters {
    unsigned long long *sum;
    int *flags;
    int weights[4];
};

static __global__ void count(const __grid_constant__ counters c) {
    atomicAdd(c.sum, 1ull << 32 | c.weights[threadIdx.x % 4]);
    atomicMax(&c.flags[0], blockIdx.x);
    atomicCAS(&c.flags[1], 0, 9);
    __threadfence_system();
}

static void atomics_reach_device_and_mapped_memory(void **) {
    counters c = {device_array<unsigned long long>(1), nullptr, {1, 2, 3, 4}};
    assert_ok(cudaHostAlloc(&c.flags, 2 * sizeof(int), cudaHostAllocMapped));
    c.flags[0] = c.flags[1] = 0;
    assert_ok(cudaMemset(c.sum, 0, sizeof *c.sum));
    assert_ok(launch(count, 5, 8, c));
    const unsigned long long expected = 40ull << 32 | 100;
    assert_device_holds(c.sum, &expected, sizeof expected);
    assert_int_equal(c.flags[0], 4);
    assert_int_equal(c.flags[1], 9);
    assert_ok(cudaFreeHost(c.flags));
}

static __global__ void calculate(float4 *out, const float4 *in) {
    float4 v = __ldg(in);
    float sine, cosine;
    sincospif(v.z, &sine, &cosine);
    out[0] = make_float4(__fadd_rn(__fmul_rn(v.x, v.x), -1), __fmaf_rn(v.x, v.x, -1), sine,
                         fabsf(cosine));
    out[1] = make_float4(rsqrtf(v.y), __expf(v.w), __umul64hi(1ull << 63, 6), max(v.y, v.z));
    out[2] = make_float4(__bfloat162float(__float2bfloat16(257 + v.y / 2)),
                         __half2float(__float2half(2049 + v.w)),
                         __uint_as_float(__float_as_uint(v.y) + (1 << 23)), __popc(0xf0));
}

static void intrinsics_round_as_documented(void **) {
    const float4 in = {1 + 0x1p-12f, 4, 1.5f, 0};
    const float expected[] = {0x1p-11f, 0x1p-11f + 0x1p-24f, -1, 0, 0.5f, 1, 3, 4, 260, 2048, 8, 4};
    float4 *out = device_array<float4>(3);
    assert_ok(launch(calculate, 1, 1, out, static_cast<float4 *>(upload(&in, sizeof in))));
    assert_device_holds(out, expected, sizeof expected);
}

static __global__ void draw(uint4 *out, unsigned long long seed) {
    curandStatePhilox4_32_10_t state;
    curand_init(seed, 7, 4 * threadIdx.x, &state);
    out[2 * threadIdx.x] = curand4(&state);
    out[2 * threadIdx.x + 1] =
        curand_Philox4x32_10(make_uint4(threadIdx.x, 0, 7, 0), make_uint2(seed, seed >> 32));
}

static void philox_gives_the_words_of_random123(void **) {
    philox4x32_ctr_t expected[2 * 50];
    for (uint32_t i = 0; i < COUNT(expected); i++)
        expected[i] = philox4x32_R(10, {{i / 2, 0, 7, 0}}, {{0x9abcdef0, 0x12345678}});
    uint4 *out = device_array<uint4>(COUNT(expected));
    assert_ok(launch(draw, 1, 50, out, 0x123456789abcdef0));
    assert_device_holds(out, expected, sizeof expected);
}

int main() {
    const CMUnitTest tests[] = {
        emulator_test(every_thread_has_its_own_index),
        emulator_test(barriers_order_a_reduction),
        emulator_test(large_dynamic_shared_memory_must_be_asked_for),
        emulator_test(unwritten_memory_is_garbage),
        emulator_test(a_missing_barrier_spoils_the_result),
        emulator_test(shuffles_and_votes_follow_the_programming_guide),
        emulator_test(atomics_reach_device_and_mapped_memory),
        emulator_test(intrinsics_round_as_documented),
        emulator_test(philox_gives_the_words_of_random123),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
