// Devices, memory, streams and events, and the host's mistakes with them.
#include "tests/tools/emulator/support.h"

#include <stdlib.h>
#include <string.h>

static const int garbage = -1, seven = 7;

static int peek(const int *memory) {
    int value;
    assert_ok(cudaMemcpy(&value, memory, sizeof value, cudaMemcpyDeviceToHost));
    return value;
}

static void the_environment_describes_the_machine(void **state) {
    (void)state;
    int count, minor;
    struct cudaDeviceProp properties;
    setenv("TILEGRAD_EMULATED_GPUS", "8", 1);
    setenv("TILEGRAD_EMULATED_CAPABILITY", "75", 1);
    assert_ok(cudaGetDeviceCount(&count));
    assert_int_equal(count, 8);
    assert_ok(cudaGetDeviceProperties(&properties, 7));
    assert_int_equal(properties.totalGlobalMem, 16 << 20);
    assert_int_equal(properties.major, 7);
    assert_ok(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, 7));
    assert_int_equal(minor, 5);
    assert_caught(cudaSetDevice(8), cudaErrorInvalidDevice, "no device 8");

    setenv("TILEGRAD_EMULATED_GPUS", "0", 1);
    assert_int_equal(cudaGetDeviceCount(&count), cudaErrorNoDevice);
    setenv("TILEGRAD_EMULATED_DRIVER", "11040", 1);
    assert_int_equal(cudaGetDeviceCount(&count), cudaErrorInsufficientDriver);
    assert_ok(cudaDriverGetVersion(&count));
    assert_int_equal(count, 11040);
}

static void exhausted_memory_is_an_error_that_passes(void **state) {
    (void)state;
    void *first = device_memory(10 << 20), *second;
    size_t available;
    assert_ok(cudaMemGetInfo(&available, NULL));
    assert_int_equal(available, 6 << 20);
    assert_caught(cudaMalloc(&second, 7 << 20), cudaErrorMemoryAllocation, "memory exhausted");
    assert_int_equal(cudaGetLastError(), cudaErrorMemoryAllocation);
    assert_ok(cudaGetLastError());
    assert_ok(cudaFree(first));
    assert_caught(cudaFree(first), cudaErrorInvalidValue, "not a live result");
    assert_ok(cudaMalloc(&second, 7 << 20));
}

static void addresses_are_reused_around_live_memory(void **state) {
    (void)state;
    setenv("TILEGRAD_EMULATED_MEMORY_MIB", "16384", 1);
    emulated_reset();
    const int *kept = upload(&seven, sizeof seven);
    for (int i = 0; i < 100; i++) assert_ok(cudaFree(device_memory((size_t)8 << 30)));
    assert_int_equal(peek(kept), seven);
}

static void allocations_fail_on_request(void **state) {
    (void)state;
    void *memory;
    setenv("TILEGRAD_EMULATED_FAIL_ALLOCATION", "2", 1);
    emulated_reset();
    assert_ok(cudaMalloc(&memory, 1));
    assert_caught(cudaMalloc(&memory, 1), cudaErrorMemoryAllocation, "injected");
    assert_ok(cudaMalloc(&memory, 1));
    emulated_fail(EMULATED_HOST_ALLOCATION, 1);
    assert_caught(cudaMallocHost(&memory, 1), cudaErrorMemoryAllocation, "pinned");
}

static void work_waits_for_the_host(void **state) {
    (void)state;
    cudaStream_t stream = new_stream();
    int *result = device_memory(sizeof *result);
    assert_ok(cudaMemcpyAsync(result, &seven, sizeof seven, cudaMemcpyHostToDevice, stream));
    assert_int_equal(peek(result), garbage);
    assert_int_equal(cudaStreamQuery(stream), cudaErrorNotReady);
    assert_ok(cudaGetLastError());
    assert_ok(cudaStreamQuery(stream));
    assert_int_equal(peek(result), seven);

    assert_ok(cudaStreamCreate(&stream));
    assert_ok(cudaMemsetAsync(result, 0, sizeof *result, stream));
    assert_int_equal(peek(result), 0);
}

static void events_order_streams_and_keep_time(void **state) {
    (void)state;
    cudaStream_t producer = new_stream(), consumer = new_stream();
    cudaEvent_t start, filled;
    assert_ok(cudaEventCreate(&start));
    assert_ok(cudaEventCreate(&filled));
    int *values = device_memory(3 * sizeof *values);
    assert_ok(cudaEventRecord(start, producer));
    assert_ok(cudaMemsetAsync(values, 0, sizeof *values, producer));
    assert_ok(cudaEventRecord(filled, producer));
    assert_ok(cudaMemsetAsync(values, 1, sizeof *values, producer));
    float milliseconds;
    assert_int_equal(cudaEventQuery(filled), cudaErrorNotReady);
    assert_int_equal(cudaEventElapsedTime(&milliseconds, start, filled), cudaErrorNotReady);

    assert_ok(cudaMemcpyAsync(values + 1, values, sizeof *values, cudaMemcpyDefault, consumer));
    assert_ok(cudaStreamWaitEvent(consumer, filled, 0));
    assert_ok(cudaMemcpyAsync(values + 2, values, sizeof *values, cudaMemcpyDefault, consumer));
    assert_ok(cudaStreamSynchronize(consumer));
    assert_int_equal(peek(values + 1), garbage);
    assert_int_equal(peek(values + 2), 0);
    assert_ok(cudaEventElapsedTime(&milliseconds, start, filled));
    assert_true(milliseconds > 0);

    assert_ok(cudaSetDevice(1));
    assert_caught(cudaEventRecord(start, new_stream()), cudaErrorInvalidResourceHandle,
                  "another device");
    assert_ok(cudaEventDestroy(start));
    assert_caught(cudaEventQuery(start), cudaErrorInvalidResourceHandle, "not a live event");
}

static void a_pinned_source_is_read_late_and_a_pageable_one_at_once(void **state) {
    (void)state;
    cudaStream_t stream = new_stream();
    int *result = device_memory(2 * sizeof *result), pageable = 1, *pinned;
    assert_ok(cudaMallocHost((void **)&pinned, sizeof *pinned));
    assert_ok(cudaMemcpyAsync(result, &pageable, sizeof(int), cudaMemcpyHostToDevice, stream));
    assert_ok(cudaMemcpyAsync(result + 1, pinned, sizeof(int), cudaMemcpyHostToDevice, stream));
    pageable = *pinned = 2;
    assert_ok(cudaMemcpyAsync(pinned, result, sizeof(int), cudaMemcpyDeviceToHost, stream));
    assert_device_holds(result, (int[]){1, 2}, 2 * sizeof(int));
    assert_int_equal(*pinned, 1);

    struct cudaPointerAttributes attributes;
    assert_ok(cudaPointerGetAttributes(&attributes, pinned));
    assert_int_equal(attributes.type, cudaMemoryTypeHost);
    assert_ok(cudaPointerGetAttributes(&attributes, result + 1));
    assert_int_equal(attributes.type, cudaMemoryTypeDevice);
    assert_ok(cudaPointerGetAttributes(&attributes, &pageable));
    assert_int_equal(attributes.type, cudaMemoryTypeUnregistered);
    assert_ok(cudaFreeHost(pinned));
}

static void pitched_and_peer_copies_move_the_right_bytes(void **state) {
    (void)state;
    char *near = device_memory(6);
    assert_ok(cudaMemset(near, '.', 6));
    assert_ok(cudaMemcpy2DAsync(near, 3, "abcdefgh", 4, 2, 2, cudaMemcpyHostToDevice, NULL));
    assert_device_holds(near, "ab.ef.", 6);

    assert_ok(cudaSetDevice(1));
    char *far = device_memory(6);
    assert_ok(cudaMemcpyPeerAsync(far, 1, near, 0, 6, NULL));
    struct cudaMemcpy3DPeerParms column = {.srcPtr = {near, 3, 3, 2},
                                           .srcPos = {1, 0, 0},
                                           .dstPtr = {far, 3, 3, 2},
                                           .dstPos = {2, 0, 0},
                                           .dstDevice = 1,
                                           .extent = {1, 2, 1}};
    assert_ok(cudaMemcpy3DPeer(&column));
    assert_device_holds(far, "abbeff", 6);

    assert_caught(cudaMemcpyPeer(far, 0, near, 1, 6), cudaErrorInvalidValue, "another device");
    assert_caught(cudaMemcpy(far, near, 7, cudaMemcpyDefault), cudaErrorInvalidValue,
                  "past the end");
    assert_caught(cudaMemcpy(far, "a", 1, cudaMemcpyDeviceToHost), cudaErrorInvalidValue,
                  "goes from host to device");
    assert_caught(cudaMemcpy2D(far, 1, near, 3, 2, 2, cudaMemcpyDefault),
                  cudaErrorInvalidPitchValue, "bad pitch");
}

static void read_device_memory(void) {
    volatile int *memory = upload(&seven, sizeof seven);
    (void)*memory;
}

static void read_result_early(void) {
    volatile int *result;
    assert_ok(cudaMallocHost((void **)&result, sizeof *result));
    assert_ok(cudaMemcpyAsync((int *)result, upload(&seven, sizeof seven), sizeof seven,
                              cudaMemcpyDeviceToHost, new_stream()));
    (void)*result;
}

static void the_host_may_not_touch_device_memory(void **state) {
    (void)state;
    assert_fatal(read_device_memory, "the host touched the device pointer");
}

static void the_host_may_not_read_a_result_early(void **state) {
    (void)state;
    assert_fatal(read_result_early, "before its stream has run");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        emulator_test(the_environment_describes_the_machine),
        emulator_test(exhausted_memory_is_an_error_that_passes),
        emulator_test(addresses_are_reused_around_live_memory),
        emulator_test(allocations_fail_on_request),
        emulator_test(work_waits_for_the_host),
        emulator_test(events_order_streams_and_keep_time),
        emulator_test(a_pinned_source_is_read_late_and_a_pageable_one_at_once),
        emulator_test(pitched_and_peer_copies_move_the_right_bytes),
        emulator_test(the_host_may_not_touch_device_memory),
        emulator_test(the_host_may_not_read_a_result_early),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
