#include "runtime/platform/this_machine.h"

#include "runtime/platform/binding.h"

#include <starpu.h>
#include <string.h>

/* Before the first tg_init, the machine reads as zeros. */
static tg_platform platform = {.machine.devices = platform.own_devices};

tg_platform *tg_platform_to_fill(void) {
    return &platform;
}

void tg_use_description(const tg_description *described) {
    platform.description = described;
}

const tg_machine *tg_this_machine(void) {
    return &platform.machine;
}

const tg_description *tg_this_description(void) {
    return platform.description;
}

const tg_topology *tg_this_topology(void) {
    return &platform.topology;
}

const char *tg_gpu_report(void) {
    return platform.gpu_report;
}

const char *tg_cores_in_use(void) {
    return platform.cores_in_use;
}

double tg_peak_of_own_devices(tg_dtype dtype) {
    const tg_machine *own = &platform.own_machine;
    double sum = 0;
    for (int d = 0; d < own->device_count && own->devices[d].kind == own->devices[0].kind; d++) {
        const tg_data_sheet *sheet = &platform.data_sheets[d];
        double peak = dtype == TG_F32 ? sheet->f32 : dtype == TG_BF16 ? sheet->bf16 : 0;
        if (peak == 0) return 0;
        sum += peak * own->devices[d].workers;
    }
    return sum;
}

void tg_set_device_memory(int device, int64_t bytes) {
    platform.machine.devices[device].memory = bytes;
}

void tg_set_host_memory(int64_t bytes) {
    platform.machine.host_memory = bytes;
}

void tg_set_network(double rate, double time) {
    platform.machine.network_rate = rate;
    platform.machine.network_time = time;
}

void tg_set_refused_paths(uint32_t paths) {
    for (int d = 0; d < platform.machine.device_count; d++)
        if (platform.machine.devices[d].kind == TG_DEVICE_CUDA)
            platform.machine.devices[d].refused_paths = paths;
}

/* The stand-in for CUDA that the tests use is known by the name that it gives its devices. */
const char *tg_hardware_kind(void) {
    if (platform.description) return "simulated";
    bool has_gpus = platform.machine.devices[0].kind == TG_DEVICE_CUDA;
    return has_gpus && strstr(platform.gpu_report, "Emulated GPU") ? "emulated" : "real";
}

bool tg_drives_gpus(void) {
    return !platform.description && starpu_is_initialized() && starpu_cuda_worker_get_count() > 0;
}

int tg_device_of_worker(int worker) {
    bool is_gpu = starpu_worker_get_type(worker) == STARPU_CUDA_WORKER;
    const tg_device *device = platform.machine.devices;
    while (device->rank != platform.rank || is_gpu != (device->kind == TG_DEVICE_CUDA) ||
           (is_gpu && device->index != starpu_worker_get_devid(worker)))
        device++;
    return (int)(device - platform.machine.devices);
}

int tg_first_own_gpu(void) {
    return platform.first_own_gpu;
}

int tg_place_among_own(int device) {
    const tg_device *asked = &platform.machine.devices[device];
    if (asked->rank != platform.rank) return -1;
    return asked->kind == TG_DEVICE_CPU ? platform.own_machine.device_count - 1
                                        : device - platform.first_own_gpu;
}

int tg_distance_between_workers(int a, int b) {
    return tg_thread_distance(&platform.topology, (unsigned)starpu_worker_get_bindid(a),
                              (unsigned)starpu_worker_get_bindid(b));
}
