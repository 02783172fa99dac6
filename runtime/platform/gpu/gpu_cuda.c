/* gpu.h for a build with CUDA. */
#include "runtime/platform/gpu/gpu.h"

#include "runtime/base/c_locale.h"
#include "runtime/base/fingerprint.h"
#include "runtime/platform/gpu/guard_cuda.h"
#include "runtime/platform/gpu/rates.h"

#include <cublas_v2.h>
#include <curand.h>
#include <hwloc/cudart.h>
#include <starpu.h>
#include <stdio.h>
#ifdef TG_WITH_CUDNN
#include <cudnn_version.h>
#endif

/* CUDA's numbers for the GPUs that we can use. */
static int usable[STARPU_MAXCUDADEVS];

const char *tg_gpu_libraries(void) {
    static char text[128];
    char dnn[32] = "no cuDNN";
#ifdef TG_WITH_CUDNN
    snprintf(dnn, sizeof dnn, "cuDNN %d.%d.%d", CUDNN_MAJOR, CUDNN_MINOR, CUDNN_PATCHLEVEL);
#endif
    snprintf(text, sizeof text, "CUDA %d.%d, cuBLAS %d.%d.%d, %s, cuRAND %d.%d.%d",
             CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10, CUBLAS_VER_MAJOR, CUBLAS_VER_MINOR,
             CUBLAS_VER_PATCH, dnn, CURAND_VER_MAJOR, CURAND_VER_MINOR, CURAND_VER_PATCH);
    return text;
}

int tg_gpu_visible_count(void) {
    int count = 0;
    if (cudaGetDeviceCount(&count) != cudaSuccess) return 0;
    int most = STARPU_MAXCUDADEVS < TG_MAX_GPUS ? STARPU_MAXCUDADEVS : TG_MAX_GPUS;
    return count < most ? count : most;
}

/* CUDA gives one error for a driver that is missing and for one that is too old. */
static void explain_absence(char *reason, size_t size) {
    int count = 0;
    int driver = 0;
    cudaError_t status = cudaGetDeviceCount(&count);
    cudaDriverGetVersion(&driver);
    if (driver == 0)
        snprintf(reason, size, "no NVIDIA driver is installed");
    else if (status == cudaErrorInsufficientDriver)
        snprintf(reason, size,
                 "the NVIDIA driver is too old: it supports CUDA %d.%d, and this build needs %d.0",
                 driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000);
    else if (status == cudaErrorNoDevice || status == cudaSuccess)
        snprintf(reason, size, "the driver shows no card%s",
                 getenv("CUDA_VISIBLE_DEVICES") ? "; CUDA_VISIBLE_DEVICES may hide them" : "");
    else
        snprintf(reason, size, "CUDA did not start: %s", cudaGetErrorString(status));
}

/* 0 if the driver does not say. */
static int attribute(int gpu, enum cudaDeviceAttr name) {
    int value = 0;
    return cudaDeviceGetAttribute(&value, name, gpu) == cudaSuccess ? value : 0;
}

static bool is_usable(int gpu, char *reason, size_t size) {
    struct cudaDeviceProp card;
    cudaError_t status = cudaGetDeviceProperties(&card, gpu);
    if (status != cudaSuccess)
        snprintf(reason, size, "GPU %d does not answer: %s", gpu, cudaGetErrorString(status));
    else if (card.major * 10 + card.minor < TG_OLDEST_CAPABILITY)
        snprintf(reason, size,
                 "%s has compute capability %d.%d, and this build supports %d.%d and later",
                 card.name, card.major, card.minor, TG_OLDEST_CAPABILITY / 10,
                 TG_OLDEST_CAPABILITY % 10);
    else if (attribute(gpu, cudaDevAttrComputeMode) == cudaComputeModeProhibited)
        snprintf(reason, size, "the compute mode of %s prohibits its use", card.name);
    else
        return true;
    return false;
}

int tg_gpu_count(char *reason, size_t size) {
    int visible = tg_gpu_visible_count();
    if (visible == 0) explain_absence(reason, size);
    int count = 0;
    for (int gpu = 0; gpu < visible; gpu++)
        if (is_usable(gpu, reason, size)) usable[count++] = gpu;
    return count;
}

static tg_card card_of(int gpu) {
    struct cudaDeviceProp card = {0};
    cudaGetDeviceProperties(&card, gpu);
    char folder[64];
    snprintf(folder, sizeof folder, "/sys/bus/pci/devices/%04x:%02x:%02x.0",
             (unsigned)card.pciDomainID, (unsigned)card.pciBusID, (unsigned)card.pciDeviceID);
    return (tg_card){.capability = card.major * 10 + card.minor,
                     .multiprocessors = card.multiProcessorCount,
                     .hertz = 1e3 * attribute(gpu, cudaDevAttrClockRate),
                     .bandwidth =
                         2e3 * attribute(gpu, cudaDevAttrMemoryClockRate) * card.memoryBusWidth / 8,
                     .has_nvlink_to_host = card.pageableMemoryAccessUsesHostPageTables,
                     .pcie = tg_read_pcie_link(folder)};
}

void tg_gpu_describe(int nth, tg_device *device, char *text, size_t size) {
    int gpu = usable[nth];
    tg_card facts = card_of(gpu);
    struct cudaDeviceProp card = {0};
    cudaGetDeviceProperties(&card, gpu);
    *device = tg_rates_of_card(&facts);
    device->index = gpu;
    device->memory = (int64_t)card.totalGlobalMem;
    int driver = 0;
    cudaDriverGetVersion(&driver);
    locale_t callers = tg_use_c_locale();
    snprintf(text, size, "%s, %.1f GiB, compute capability %d.%d, driver for CUDA %d.%d", card.name,
             (double)card.totalGlobalMem / 0x1p30, card.major, card.minor, driver / 1000,
             driver % 1000 / 10);
    uselocale(callers);
}

tg_data_sheet tg_gpu_data_sheet(const tg_device *gpu) {
    struct cudaDeviceProp card = {0};
    cudaGetDeviceProperties(&card, gpu->index);
    return tg_data_sheet_of_card(card.name, card.multiProcessorCount);
}

/* CUDA does not name the kind of a link, but only NVLink carries all of a card's atomics. */
static bool has_nvlink(int from, int to) {
    int has_atomics = 0;
    return cudaDeviceGetP2PAttribute(&has_atomics, cudaDevP2PAttrNativeAtomicSupported, from, to) ==
               cudaSuccess &&
           has_atomics;
}

bool tg_gpu_describe_links(tg_device *gpus, int count) {
    tg_card cards[STARPU_MAXCUDADEVS] = {0};
    bool all_have_nvlink = count > 1;
    for (int g = 0; g < count; g++) {
        cards[g] = card_of(gpus[g].index);
        for (int other = 0; other < g; other++)
            all_have_nvlink &= has_nvlink(gpus[other].index, gpus[g].index);
    }
    tg_set_link_rates(cards, count, all_have_nvlink, gpus);
    return all_have_nvlink;
}

/* Making the context is the first thing to fail on a card that has no memory left. Any other
 * failure comes again as the card's worker starts, and is reported then. */
int64_t tg_gpu_free_memory(const tg_device *gpu) {
    size_t free = 0, total = 0;
    cudaError_t status = cudaSetDevice(gpu->index);
    if (status == cudaSuccess) status = cudaMemGetInfo(&free, &total);
    cudaGetLastError();
    return status == cudaSuccess || status == cudaErrorMemoryAllocation ? (int64_t)free
                                                                        : gpu->memory;
}

uint64_t tg_gpu_identity(int nth) {
    struct cudaDeviceProp card = {0};
    cudaGetDeviceProperties(&card, usable[nth]);
    return tg_fingerprint_bytes(0, &card.uuid, sizeof card.uuid);
}

int tg_gpu_multiprocessors(int gpu) {
    struct cudaDeviceProp card = {0};
    cudaGetDeviceProperties(&card, gpu);
    return card.multiProcessorCount;
}

bool tg_gpu_near_threads(hwloc_topology_t host, int gpu, hwloc_cpuset_t threads) {
    return hwloc_cudart_get_device_cpuset(host, gpu, threads) == 0;
}

void *tg_gpu_stream(void) {
    return starpu_cuda_get_local_stream();
}

void tg_gpu_finish_stream(void) {
    if (starpu_worker_get_type(starpu_worker_get_id()) == STARPU_CUDA_WORKER)
        tg_gpu_note(cudaStreamSynchronize(starpu_cuda_get_local_stream()));
}

void tg_gpu_fill(void *data, int byte, size_t bytes) {
    tg_gpu_note(cudaMemsetAsync(data, byte, bytes, starpu_cuda_get_local_stream()));
}

void *tg_gpu_allocate(int gpu, size_t bytes) {
    void *memory = NULL;
    tg_gpu_note(cudaSetDevice(gpu));
    return tg_gpu_has_allocated(cudaMalloc(&memory, bytes)) ? memory : NULL;
}

void tg_gpu_free(int gpu, void *memory) {
    tg_gpu_note(cudaSetDevice(gpu));
    tg_gpu_note(cudaFree(memory));
}

void tg_gpu_wait(int gpu, void *const *streams, int count) {
    tg_gpu_note(cudaSetDevice(gpu));
    for (int s = 0; s < count; s++)
        if (streams[s]) tg_gpu_note(cudaStreamSynchronize(streams[s]));
    tg_gpu_note(cudaDeviceSynchronize());
}

void tg_gpu_copy_in_turn(int gpu, void *to, const void *from, size_t bytes,
                         tg_copy_direction direction) {
    static const enum cudaMemcpyKind kinds[] = {[TG_WITHIN_CARD] = cudaMemcpyDeviceToDevice,
                                                [TG_TO_HOST] = cudaMemcpyDeviceToHost,
                                                [TG_FROM_HOST] = cudaMemcpyHostToDevice};
    tg_gpu_note(cudaSetDevice(gpu));
    tg_gpu_note(cudaMemcpy(to, from, bytes, kinds[direction]));
}

/* They are on the default stream, which StarPU's streams neither wait for nor hold up. */
void tg_gpu_finish_copies_in_turn(int gpu) {
    tg_gpu_note(cudaSetDevice(gpu));
    tg_gpu_note(cudaStreamSynchronize(NULL));
}

int tg_gpu_copy(void *from, unsigned from_node, void *to, unsigned to_node, size_t bytes,
                void *stream) {
    enum cudaMemcpyKind kind =
        starpu_node_get_kind(from_node) != STARPU_CUDA_RAM ? cudaMemcpyHostToDevice
        : starpu_node_get_kind(to_node) != STARPU_CUDA_RAM ? cudaMemcpyDeviceToHost
                                                           : cudaMemcpyDeviceToDevice;
    return starpu_cuda_copy_async_sync(from, from_node, to, to_node, bytes, stream, kind);
}
