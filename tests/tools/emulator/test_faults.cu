// Each test plants a mistake in a kernel or its launch, and sees it named.
#include "tests/tools/emulator/support.h"

extern __shared__ float tg_dynamic_shared[];

// The launch is accepted, and the kernel's fault shows when the host waits.
#define assert_faults(launched, error, words)                                                      \
    do {                                                                                           \
        assert_ok(launched);                                                                       \
        assert_caught(cudaDeviceSynchronize(), error, words);                                      \
        assert_ok(cudaDeviceReset());                                                              \
    } while (0)

struct operands {
    float *out;
    const float *in;
};

static __global__ void __launch_bounds__(128) copy_floats(operands o) {
    o.out[threadIdx.x] = o.in[threadIdx.x];
}

static cudaError_t copy_from(const float *in, unsigned count) {
    return launch(copy_floats, 1, count, operands{device_array<float>(count), in});
}

static void a_host_pointer_is_caught(void **) {
    static float global[1] = {1};
    float local = 1, *heap = new float(1), *pinned;
    assert_ok(cudaMallocHost(&pinned, sizeof *pinned));
    const float *pointers[] = {global, &local, heap, pinned};
    for (const float *pointer : pointers)
        assert_faults(copy_from(pointer, 1), cudaErrorIllegalAddress, "a host pointer");
    assert_complaint("copy_floats");
    assert_faults(copy_from(nullptr, 1), cudaErrorIllegalAddress, "a null pointer");
    assert_ok(cudaFreeHost(pinned));
    delete heap;
}

static void another_device_is_out_of_reach(void **) {
    float *theirs = device_array<float>(1);
    cudaLaunchConfig_t config = {1, 1, 0, new_stream()};
    assert_ok(cudaSetDevice(1));
    assert_faults(copy_from(theirs, 1), cudaErrorIllegalAddress, "memory of another device");
    assert_caught(cudaLaunchKernelEx(&config, copy_floats, operands{}),
                  cudaErrorInvalidResourceHandle, "a stream of another device");
}

static __global__ void copy_bytes(void *out, const void *in, size_t bytes) {
    memcpy(out, in, bytes);
}

static void an_access_outside_an_allocation_is_caught(void **) {
    assert_faults(copy_from(device_array<float>(5), 6), cudaErrorIllegalAddress,
                  "past the end of an allocation of 20 bytes, at offset 20");
    assert_complaint("thread (5,0,0)");
    assert_faults(copy_from(device_array<float>(5) - 1, 1), cudaErrorIllegalAddress,
                  "before the start");
    float *freed = device_array<float>(1);
    assert_ok(cudaFree(freed));
    assert_faults(copy_from(freed, 1), cudaErrorIllegalAddress, "freed");

    char *text = device_array<char>(3);
    assert_ok(launch(copy_bytes, 1, 1, text, upload("abc", 3), 3));
    assert_device_holds(text, "abc", 3);
    assert_faults(launch(copy_bytes, 1, 1, text, freed, 3), cudaErrorIllegalAddress, "freed");
}

static __global__ void fill_shared(bool dynamic, float *out) {
    __shared__ float fixed[8];
    float *cells = dynamic ? tg_dynamic_shared : fixed;
    cells[threadIdx.x] = 1;
    __syncthreads();
    *out = cells[0];
}

static void an_access_outside_shared_memory_is_caught(void **) {
    cudaLaunchConfig_t config = {1, 9, 8 * sizeof(float)};
    for (int dynamic = 0; dynamic < 2; dynamic++)
        assert_faults(cudaLaunchKernelEx(&config, fill_shared, dynamic, device_array<float>(1)),
                      cudaErrorIllegalAddress, "outside the block's shared memory");
}

static __global__ void load_vector(float *out, const float *in) {
    float4 vector = *reinterpret_cast<const float4 *>(in);
    *out = vector.x + vector.w;
}

static __global__ void store_vector(float *out) {
    *reinterpret_cast<float2 *>(out) = make_float2(1, 2);
}

static void a_misaligned_vector_is_caught(void **) {
    float *values = device_array<float>(8);
    assert_ok(launch(load_vector, 1, 1, values, values + 4));
    assert_ok(cudaDeviceSynchronize());
    assert_faults(launch(load_vector, 1, 1, values, values + 2), cudaErrorMisalignedAddress,
                  "misaligned");
    assert_complaint("float4");
    assert_faults(launch(store_vector, 1, 1, device_array<float>(8) + 1),
                  cudaErrorMisalignedAddress, "float2");
}

static __global__ void do_nothing() {}

static void a_launch_past_the_limits_is_refused(void **) {
    const cudaError_t refused = cudaErrorInvalidConfiguration;
    assert_caught(launch(do_nothing, 0, 1), refused, "past the limits: gridDim.x is 0");
    assert_caught(launch(do_nothing, dim3(1, 65536), 1), refused, "gridDim.y is 65536");
    assert_caught(launch(do_nothing, 1, dim3(1, 1, 65)), refused, "blockDim.z is 65");
    assert_caught(launch(do_nothing, 1, dim3(32, 33)), refused, "1056 threads");
    assert_caught(copy_from(nullptr, 129), cudaErrorInvalidValue, "__launch_bounds__(128)");
    assert_caught(launch(do_nothing, 1, 257), cudaErrorInvalidValue, "257 threads");
    assert_ok(launch(do_nothing, dim3(1, 65535), 1));
    assert_ok(copy_from(device_array<float>(128), 128));
    assert_ok(cudaDeviceSynchronize());

    setenv("TILEGRAD_EMULATED_CAPABILITY", "75", 1);
    emulated_reset();
    assert_caught(launch(do_nothing, 1, 1), cudaErrorNoKernelImageForDevice, "sm_75");
}

static __global__ void diverge(bool others_wait_elsewhere) {
    if (threadIdx.x < 16) {
        __syncthreads();
        return;
    }
    if (others_wait_elsewhere) __syncthreads();
}

static void a_divergent_barrier_is_caught(void **) {
    assert_faults(launch(diverge, 1, 64, false), cudaErrorIllegalInstruction,
                  "divergent barrier: 16 threads wait");
    assert_faults(launch(diverge, 1, 64, true), cudaErrorIllegalInstruction,
                  "divergent barrier: this thread");
    assert_ok(launch(diverge, 1, 16, false));
    assert_ok(cudaDeviceSynchronize());
}

static __global__ void shuffle_in_half_a_warp(unsigned mask, int width) {
    if (threadIdx.x < 16) __shfl_xor_sync(mask, 1, 1, width);
    __syncthreads();
}

static void a_bad_shuffle_is_caught(void **) {
    const cudaError_t error = cudaErrorIllegalInstruction;
    assert_faults(launch(shuffle_in_half_a_warp, 1, 32, 0xff, 32), error,
                  "leaves out the calling lane");
    assert_faults(launch(shuffle_in_half_a_warp, 1, 32, ~0u, 32), error, "names lanes that never");
    assert_faults(launch(shuffle_in_half_a_warp, 1, 32, 0xffff, 12), error, "bad shuffle width");
    assert_ok(launch(shuffle_in_half_a_warp, 1, 32, 0xffff, 16));
    assert_ok(cudaDeviceSynchronize());
}

static void a_failed_kernel_spoils_only_its_device(void **) {
    emulated_fail(EMULATED_LAUNCH, 1);
    assert_caught(launch(do_nothing, 1, 1), cudaErrorLaunchOutOfResources, "injected");
    assert_ok(cudaDeviceSynchronize());

    void *memory;
    emulated_fail(EMULATED_KERNEL, 1);
    assert_ok(launch(do_nothing, 1, 1));
    assert_caught(cudaDeviceSynchronize(), cudaErrorLaunchFailure, "do_nothing");
    assert_int_equal(cudaGetLastError(), cudaErrorLaunchFailure);
    assert_int_equal(cudaGetLastError(), cudaErrorLaunchFailure);
    assert_int_equal(cudaMalloc(&memory, 1), cudaErrorLaunchFailure);
    assert_ok(cudaSetDevice(1));
    assert_ok(cudaMalloc(&memory, 1));
}

static void read_after_a_kernel() {
    float *out = device_array<float>(1);
    assert_ok(launch(copy_floats, 1, 1, operands{out, out}));
    assert_ok(cudaDeviceSynchronize());
    (void)*static_cast<volatile float *>(out);
}

static void a_kernel_leaves_its_memory_closed_to_the_host(void **) {
    assert_fatal(read_after_a_kernel, "the host touched the device pointer");
}

int main() {
    const CMUnitTest tests[] = {
        emulator_test(a_host_pointer_is_caught),
        emulator_test(another_device_is_out_of_reach),
        emulator_test(an_access_outside_an_allocation_is_caught),
        emulator_test(an_access_outside_shared_memory_is_caught),
        emulator_test(a_misaligned_vector_is_caught),
        emulator_test(a_launch_past_the_limits_is_refused),
        emulator_test(a_divergent_barrier_is_caught),
        emulator_test(a_bad_shuffle_is_caught),
        emulator_test(a_failed_kernel_spoils_only_its_device),
        emulator_test(a_kernel_leaves_its_memory_closed_to_the_host),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
