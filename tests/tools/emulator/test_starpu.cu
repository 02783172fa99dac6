// StarPU's own CUDA driver runs tasks, and moves their data, on the emulated devices.
#include <filesystem>
#include <starpu.h>

#include "tests/tools/emulator/support.h"

constexpr int length = 5000, laps = 3;

static __global__ void mix(unsigned *values, unsigned salt) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < length) values[i] = values[i] * 31 + salt;
}

static void mix_on_gpu(void **buffers, void *) {
    int device = -1;
    cudaGetDevice(&device);
    cudaLaunchConfig_t config = {(length + 255) / 256, 256, 0, starpu_cuda_get_local_stream()};
    auto *values = reinterpret_cast<unsigned *>(STARPU_VECTOR_GET_PTR(buffers[0]));
    cudaLaunchKernelEx(&config, mix, values, device + 1);
}

static void start_starpu(int devices) {
    setenv("TILEGRAD_EMULATED_GPUS", std::to_string(devices).c_str(), 1);
    setenv("TILEGRAD_EMULATED_MEMORY_MIB", "256", 1);
    starpu_conf options;
    starpu_conf_init(&options);
    options.ncpus = 0;
    options.catch_signals = 0;
    options.sched_policy_name = "eager";
    assert_ok(starpu_init(&options));
    assert_int_equal(starpu_cuda_worker_get_count(), devices);
    starpu_profiling_status_set(STARPU_PROFILING_ENABLE);
}

static int count_peer_copies() {
    int copies = 0;
    for (int bus = 0; bus < starpu_bus_get_count(); bus++) {
        starpu_profiling_bus_info traffic;
        starpu_bus_get_profiling_info(bus, &traffic);
        if (starpu_node_get_kind(starpu_bus_get_src(bus)) == STARPU_CUDA_RAM &&
            starpu_node_get_kind(starpu_bus_get_dst(bus)) == STARPU_CUDA_RAM)
            copies += traffic.transfer_count;
    }
    return copies;
}

// The result depends on every device having had its turn, in order.
static void pass_a_vector_around(int devices) {
    start_starpu(devices);
    unsigned *values, expected[length];
    assert_ok(starpu_malloc(reinterpret_cast<void **>(&values), sizeof expected));
    for (int i = 0; i < length; i++) values[i] = expected[i] = i;
    starpu_data_handle_t handle;
    starpu_vector_data_register(&handle, STARPU_MAIN_RAM, reinterpret_cast<uintptr_t>(values),
                                length, sizeof *values);
    starpu_codelet codelet;
    starpu_codelet_init(&codelet);
    codelet.cuda_funcs[0] = mix_on_gpu;
    codelet.cuda_flags[0] = STARPU_CUDA_ASYNC;
    codelet.nbuffers = 1;
    codelet.modes[0] = STARPU_RW;

    for (int turn = 0; turn < laps * devices; turn++) {
        int device = turn % devices,
            worker = starpu_worker_get_by_devid(STARPU_CUDA_WORKER, device);
        assert_ok(
            starpu_task_insert(&codelet, STARPU_RW, handle, STARPU_EXECUTE_ON_WORKER, worker, 0));
        for (unsigned &value : expected) value = value * 31 + device + 1;
    }
    starpu_data_unregister(handle);
    assert_memory_equal(values, expected, sizeof expected);
    assert_int_equal(count_peer_copies(), devices > 1 ? laps * devices - 1 : 0);
    assert_ok(starpu_free_noflag(values, sizeof expected));
    starpu_shutdown();
    assert_string_equal(emulated_last_complaint(), "");
}

template <int devices> static void tasks_run_on(void **) {
    pass_a_vector_around(devices);
}

// StarPU never frees the head of a worker's own list of tasks.
extern "C" __attribute__((visibility("default"))) const char *__lsan_default_suppressions() {
    return "leak:_starpu_push_local_task";
}

int main() {
    std::string models = std::filesystem::temp_directory_path() / "tilegrad-models-XXXXXX";
    if (!mkdtemp(models.data())) return 1;
    setenv("STARPU_PERF_MODEL_DIR", models.c_str(), 1);
    setenv("STARPU_WORKERS_NOBIND", "1", 1);
    setenv("STARPU_SILENT", "1", 1);
    // hwloc's plugins leak.
    setenv("HWLOC_PLUGINS_PATH", "", 1);
    const CMUnitTest tests[] = {
        emulator_test(tasks_run_on<1>),
        emulator_test(tasks_run_on<4>),
        emulator_test(tasks_run_on<8>),
    };
    int failures = cmocka_run_group_tests(tests, nullptr, nullptr);
    std::filesystem::remove_all(models);
    return failures;
}
