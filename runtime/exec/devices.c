#include "runtime/exec/devices.h"

#include "runtime/base/c_locale.h"
#include "runtime/exec/ranks/group.h"
#include "runtime/exec/ranks/network.h"
#include "runtime/exec/ranks/share.h"
#include "runtime/platform/address_space.h"
#include "runtime/platform/gpu/gpu.h"
#include "runtime/platform/gpu/library.h"
#include "runtime/platform/gpu/rates.h"
#include "runtime/platform/wait.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static tg_status choose_gpus(tg_platform *self, int wanted, tg_gpu_share *share) {
    snprintf(self->gpu_report, sizeof self->gpu_report, "none was asked for");
    int usable = wanted == 0 ? 0 : tg_gpu_count(self->gpu_report, sizeof self->gpu_report);
    if (wanted >= TG_AUTO && wanted <= usable) return tg_share_gpus(usable, wanted, share);
    if (wanted > 0 && usable == 0)
        return tg_raise(TG_ERROR_ARGUMENT, "no GPU is usable: %s", self->gpu_report);
    return tg_raise(TG_ERROR_ARGUMENT, "%d GPUs were asked for, but %d %s usable", wanted, usable,
                    usable == 1 ? "is" : "are");
}

/* A tenth is left for the libraries' workspaces, and for the program itself. */
static int64_t memory_for_tensors(int64_t total, int64_t limit) {
    return tg_min64(total - total / 10, limit > 0 ? limit : INT64_MAX);
}

static void add_to_report(tg_platform *self, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
static void add_to_report(tg_platform *self, const char *format, ...) {
    size_t length = strlen(self->gpu_report);
    locale_t callers = tg_use_c_locale();
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(self->gpu_report + length, sizeof self->gpu_report - length, format, arguments);
    va_end(arguments);
    uselocale(callers);
}

/* Lowers the GPU's memory to what other processes have left free. Asking makes a CUDA context,
 * which is not wasted: StarPU resets a card only to measure its bus, and is given those rates
 * instead, so the card's worker goes on to use this context. */
static tg_status keep_to_free_memory(tg_platform *self, tg_device *gpu) {
    int64_t total = gpu->memory, free = tg_gpu_free_memory(gpu);
    gpu->memory = tg_dependable_memory(free, total);
    if (gpu->memory < total) add_to_report(self, ", only %.1f GiB free", (double)free / 0x1p30);
    if (gpu->memory > 0) return TG_OK;
    return tg_raise(TG_ERROR_MEMORY,
                    "GPU %d has only %" PRId64 " of its %" PRId64 " MiB of memory free; end the "
                    "process that holds the rest, or leave the card out of CUDA_VISIBLE_DEVICES",
                    gpu->index, free >> 20, total >> 20);
}

static tg_status describe_gpus(tg_platform *self, const tg_gpu_share *share) {
    char reason[256], names[TG_MAX_GPUS][160];
    if (!tg_has_gpu_library(TG_CUBLASLT, reason, sizeof reason))
        return tg_raise(TG_ERROR_DEVICE, "the GPUs cannot be used, because %s", reason);
    tg_device *gpus = self->machine.devices;
    self->machine.device_count = share->count;
    for (int g = 0; g < share->count; g++)
        tg_gpu_describe((share->first + g) % share->usable, &gpus[g], names[g], sizeof names[g]);
    bool has_nvlink = tg_gpu_describe_links(gpus, share->count);
    *self->gpu_report = '\0';
    for (int g = 0; g < share->count; g++) {
        add_to_report(self, "%s%s, %.3g GB/s to the host%s", g > 0 ? "\n" : "", names[g],
                      gpus[g].host_rate / 1e9, has_nvlink ? ", NVLink" : "");
        tg_status status = keep_to_free_memory(self, &gpus[g]);
        if (status != TG_OK) return status;
        gpus[g].memory /= share->users;
        tg_data_sheet whole = tg_gpu_data_sheet(&gpus[g]);
        self->data_sheets[g] = (tg_data_sheet){whole.f32 / share->users, whole.tf32 / share->users,
                                               whole.bf16 / share->users};
    }
    return TG_OK;
}

static tg_status find_real_devices(tg_platform *self, const tg_init_options *options, int *cpus,
                                   int *gpus) {
    tg_gpu_share share;
    tg_status status = choose_gpus(self, options->gpus, &share);
    if (status != TG_OK) return status;
    *gpus = share.count;
    /* Each GPU's worker needs a core to launch from. */
    *cpus = options->cpus != TG_AUTO
                ? options->cpus
                : (int)tg_min64(tg_max64(self->topology.core_count - *gpus, 0), STARPU_MAXCPUS);
    if (*cpus < 0 || *cpus > STARPU_MAXCPUS)
        return tg_raise(TG_ERROR_ARGUMENT, "%d CPU workers were asked for; the range is 0 to %d",
                        *cpus, STARPU_MAXCPUS);
    if (*cpus + *gpus == 0)
        return tg_raise(TG_ERROR_ARGUMENT, "there would be no worker: no CPU, and no GPU (%s)",
                        self->gpu_report);
    status = tg_match_other_ranks(cpus, *gpus, self->gpu_report);
    if (status != TG_OK) return status;

    self->machine = (tg_machine){.devices = self->own_devices,
                                 .submit_time = 4e-6,
                                 .network_rate = TG_USUAL_NETWORK_RATE,
                                 .network_time = TG_USUAL_NETWORK_TIME};
    if (*gpus > 0) status = describe_gpus(self, &share);
    if (status != TG_OK) return status;
    if (*cpus > 0)
        self->machine.devices[self->machine.device_count++] =
            tg_cpu_device(&self->topology, *cpus, *gpus > 0);
    return TG_OK;
}

static tg_status take_described_devices(tg_platform *self, int *cpus, int *gpus) {
    if (!self->description) return tg_raise(TG_ERROR_ARGUMENT, "this program only simulates");
    self->machine = self->description->machine;
    self->machine.devices =
        memcpy(self->own_devices, self->description->devices, sizeof self->own_devices);
    memcpy(self->data_sheets, self->description->data_sheets, sizeof self->data_sheets);
    self->topology.core_count =
        (int)tg_min64(self->description->cores, self->topology.thread_count);
    self->topology.memory = self->description->host_memory;
    snprintf(self->topology.name, sizeof self->topology.name, "%s", self->description->cpu_name);
    snprintf(self->gpu_report, sizeof self->gpu_report, "%s", self->description->gpu_report);
    for (int d = 0; d < self->machine.device_count; d++)
        *(self->machine.devices[d].kind == TG_DEVICE_CPU ? cpus : gpus) +=
            self->machine.devices[d].workers;
    return TG_OK;
}

static tg_status keep_to_address_space(tg_platform *self, int workers) {
    int64_t room = tg_reserve_address_space(workers);
    if (room == 0)
        return tg_raise(
            TG_ERROR_MEMORY,
            "not enough memory: ulimit -v or -d leaves no room for %d workers and their tensors",
            workers);
    self->topology.memory = tg_min64(self->topology.memory, room);
    for (int d = 0; d < self->machine.device_count; d++)
        if (self->machine.devices[d].kind == TG_DEVICE_CPU)
            self->machine.devices[d].memory = self->topology.memory;
    return TG_OK;
}

tg_status tg_find_devices(tg_platform *self, const tg_init_options *options, int *cpus, int *gpus) {
    memset(self->data_sheets, 0, sizeof self->data_sheets);
    tg_status status = tg_read_own_share(&self->topology);
    if (status == TG_OK)
        status = TG_IS_SIMULATED ? take_described_devices(self, cpus, gpus)
                                 : find_real_devices(self, options, cpus, gpus);
    if (status == TG_OK && !TG_IS_SIMULATED) status = keep_to_address_space(self, *cpus + *gpus);
    if (status != TG_OK) return status;
    for (tg_device *device = self->machine.devices;
         device < self->machine.devices + self->machine.device_count; device++) {
        int64_t limit = device->kind == TG_DEVICE_CPU ? options->memory : options->gpu_memory;
        device->memory = memory_for_tensors(device->memory, limit);
        if (!options->tf32) device->tf32_rate = 0;
        tg_data_sheet *sheet = &self->data_sheets[device - self->machine.devices];
        if (options->tf32 && device->kind == TG_DEVICE_CUDA) sheet->f32 = sheet->tf32;
    }
    self->machine.host_memory = memory_for_tensors(self->topology.memory, options->memory);
    self->own_machine = self->machine;
    self->rank = tg_peers ? tg_this_rank() : 0;
    status = tg_join_machines(&self->machine);
    self->first_own_gpu = 0;
    while (status == TG_OK && self->machine.devices[self->first_own_gpu].rank != self->rank)
        self->first_own_gpu++;
    return status;
}
