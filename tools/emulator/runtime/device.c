// Devices, their properties, and the texts of CUDA's errors.
#include "kernels/launch.h"
#include "runtime/memory.h"
#include "runtime/stream.h"

#include <limits.h>
#include <stdio.h>

cudaError_t cudaGetDeviceCount(int *count) {
    EMU_LOCK();
    EMU_REQUIRE_POINTER(count);
    emu_read_settings();
    EMU_TRY(emu_driver_status());
    *count = emu_machine.devices;
    return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int *driverVersion) {
    EMU_LOCK();
    EMU_REQUIRE_POINTER(driverVersion);
    emu_read_settings();
    *driverVersion = emu_machine.driver_version;
    return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int *runtimeVersion) {
    EMU_REQUIRE_POINTER(runtimeVersion);
    *runtimeVersion = CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
    EMU_LOCK();
    EMU_TRY(emu_check_context(device));
    emu_current_device = device;
    return cudaSuccess;
}

cudaError_t cudaGetDevice(int *device) {
    EMU_LOCK();
    EMU_TRY(emu_driver_status());
    EMU_REQUIRE_POINTER(device);
    *device = emu_current_device;
    return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize(void) {
    EMU_ENTER();
    emu_finish_device(emu_current_device);
    return emu_device_status(emu_current_device);
}

cudaError_t cudaDeviceReset(void) {
    EMU_LOCK();
    emu_destroy_streams(emu_current_device);
    emu_free_device_memory(emu_current_device);
    emu_forget_kernel_attributes(emu_current_device);
    emu_devices[emu_current_device] = (emu_device){0};
    return emu_driver_status();
}

cudaError_t cudaDeviceCanAccessPeer(int *canAccessPeer, int device, int peerDevice) {
    EMU_LOCK();
    EMU_TRY(emu_check_device_number(device));
    EMU_TRY(emu_check_device_number(peerDevice));
    EMU_REQUIRE_POINTER(canAccessPeer);
    *canAccessPeer = device != peerDevice;
    return cudaSuccess;
}

cudaError_t cudaDeviceGetP2PAttribute(int *value, enum cudaDeviceP2PAttr attr, int srcDevice,
                                      int dstDevice) {
    EMU_LOCK();
    EMU_TRY(cudaDeviceCanAccessPeer(value, srcDevice, dstDevice));
    EMU_REQUIRE(srcDevice != dstDevice, cudaErrorInvalidDevice, "device %d is not its own peer",
                srcDevice);
    EMU_REQUIRE(attr == cudaDevP2PAttrNativeAtomicSupported, cudaErrorInvalidValue,
                "attribute %d of a link is not emulated", attr);
    *value = srcDevice / emu_machine.nvlink_group == dstDevice / emu_machine.nvlink_group;
    return cudaSuccess;
}

cudaError_t cudaDeviceEnablePeerAccess(int peerDevice, unsigned flags) {
    EMU_ENTER();
    EMU_TRY(emu_check_device_number(peerDevice));
    EMU_REQUIRE(peerDevice != emu_current_device, cudaErrorInvalidDevice,
                "device %d cannot be its own peer", peerDevice);
    EMU_REQUIRE(flags == 0, cudaErrorInvalidValue, "peer access takes no flags");
    unsigned *peers = &emu_devices[emu_current_device].enabled_peers;
    if (*peers & 1u << peerDevice) return emu_set_error(cudaErrorPeerAccessAlreadyEnabled);
    *peers |= 1u << peerDevice;
    return cudaSuccess;
}

struct cudaDeviceProp emu_properties(int device) {
    int capability = emu_machine.capability;
    size_t shared_kib = capability == 80 ? 164 : capability == 90 || capability == 100 ? 228 : 100;
    bool is_small = device >= emu_machine.devices - emu_machine.small_devices;
    struct cudaDeviceProp properties = {
        .name = "Emulated GPU",
        .totalGlobalMem = emu_machine.memory_bytes,
        .sharedMemPerBlock = 48 << 10,
        .sharedMemPerBlockOptin = (shared_kib - 1) << 10,
        .sharedMemPerMultiprocessor = shared_kib << 10,
        .reservedSharedMemPerBlock = 1 << 10,
        .regsPerBlock = 1 << 16,
        .regsPerMultiprocessor = 1 << 16,
        .warpSize = EMU_WARP_SIZE,
        .memPitch = INT_MAX,
        .maxThreadsPerBlock = EMU_MAX_BLOCK_THREADS,
        .maxThreadsDim = {1024, 1024, 64},
        .maxGridSize = {INT_MAX, 65535, 65535},
        .totalConstMem = 64 << 10,
        .major = capability / 10,
        .minor = capability % 10,
        // Few, so that grids sized by the device stay cheap and their loops turn more than once.
        .multiProcessorCount = is_small ? 1 : 2,
        .maxThreadsPerMultiProcessor = 2048,
        .maxBlocksPerMultiProcessor = 32,
        .canMapHostMemory = 1,
        .concurrentKernels = 1,
        .unifiedAddressing = 1,
        .hostRegisterSupported = 1,
        .asyncEngineCount = 2,
        .memoryBusWidth = 5120,
        .l2CacheSize = 40 << 20,
        .pciDomainID = 0xeeee, // So that no real device is taken for it.
        .pciBusID = 0xe0 + device,
    };
    if (emu_machine.counts_only) {
        snprintf(properties.name, sizeof properties.name, "Emulated GPU, as an H100 SXM");
        properties.multiProcessorCount = is_small ? 66 : 132;
        properties.l2CacheSize = 50 << 20;
    }
    snprintf(properties.uuid.bytes, sizeof properties.uuid.bytes, "emulated-%c", '0' + device);
    return properties;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *prop, int device) {
    EMU_LOCK();
    EMU_TRY(emu_check_device_number(device));
    EMU_REQUIRE_POINTER(prop);
    *prop = emu_properties(device);
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attr, int device) {
    struct cudaDeviceProp p;
    EMU_TRY(cudaGetDeviceProperties(&p, device));
    EMU_REQUIRE_POINTER(value);
    const struct {
        enum cudaDeviceAttr attribute;
        int value;
    } known[] = {
        {cudaDevAttrMaxThreadsPerBlock, p.maxThreadsPerBlock},
        {cudaDevAttrMaxBlockDimX, p.maxThreadsDim[0]},
        {cudaDevAttrMaxBlockDimY, p.maxThreadsDim[1]},
        {cudaDevAttrMaxBlockDimZ, p.maxThreadsDim[2]},
        {cudaDevAttrMaxGridDimX, p.maxGridSize[0]},
        {cudaDevAttrMaxGridDimY, p.maxGridSize[1]},
        {cudaDevAttrMaxGridDimZ, p.maxGridSize[2]},
        {cudaDevAttrMaxSharedMemoryPerBlock, (int)p.sharedMemPerBlock},
        {cudaDevAttrMaxSharedMemoryPerBlockOptin, (int)p.sharedMemPerBlockOptin},
        {cudaDevAttrMaxSharedMemoryPerMultiprocessor, (int)p.sharedMemPerMultiprocessor},
        {cudaDevAttrMaxRegistersPerBlock, p.regsPerBlock},
        {cudaDevAttrWarpSize, p.warpSize},
        {cudaDevAttrMaxPitch, (int)p.memPitch},
        {cudaDevAttrMultiProcessorCount, p.multiProcessorCount},
        {cudaDevAttrMaxThreadsPerMultiProcessor, p.maxThreadsPerMultiProcessor},
        {cudaDevAttrMaxBlocksPerMultiprocessor, p.maxBlocksPerMultiProcessor},
        {cudaDevAttrComputeCapabilityMajor, p.major},
        {cudaDevAttrComputeCapabilityMinor, p.minor},
        {cudaDevAttrComputeMode, device < emu_machine.prohibited_devices ? cudaComputeModeProhibited
                                                                         : cudaComputeModeDefault},
        {cudaDevAttrCanMapHostMemory, p.canMapHostMemory},
        {cudaDevAttrConcurrentKernels, p.concurrentKernels},
        {cudaDevAttrUnifiedAddressing, p.unifiedAddressing},
        {cudaDevAttrAsyncEngineCount, p.asyncEngineCount},
        {cudaDevAttrIntegrated, p.integrated},
        {cudaDevAttrClockRate, emu_machine.counts_only ? 1980000 : 1400000},
        {cudaDevAttrMemoryClockRate, emu_machine.counts_only ? 2619000 : 1200000},
        {cudaDevAttrGlobalMemoryBusWidth, p.memoryBusWidth},
        {cudaDevAttrL2CacheSize, p.l2CacheSize},
        {cudaDevAttrPciDomainId, p.pciDomainID},
        {cudaDevAttrPciBusId, p.pciBusID},
        {cudaDevAttrPciDeviceId, p.pciDeviceID},
    };
    size_t i = 0;
    while (i < EMU_COUNT(known) && known[i].attribute != attr) i++;
    EMU_REQUIRE(i < EMU_COUNT(known), cudaErrorInvalidValue, "device attribute %d is not emulated",
                attr);
    *value = known[i].value;
    return cudaSuccess;
}

typedef struct {
    cudaError_t error;
    const char *name;
    const char *text;
} error_words;

#define WORDS(error, text)                                                                         \
    { error, #error, text }

static error_words words_for(cudaError_t error) {
    static const error_words known[] = {
        WORDS(cudaSuccess, "no error"),
        WORDS(cudaErrorInvalidValue, "invalid argument"),
        WORDS(cudaErrorMemoryAllocation, "out of memory"),
        WORDS(cudaErrorInvalidConfiguration, "invalid configuration argument"),
        WORDS(cudaErrorInvalidPitchValue, "invalid pitch argument"),
        WORDS(cudaErrorInvalidMemcpyDirection, "invalid copy direction for memcpy"),
        WORDS(cudaErrorInsufficientDriver,
              "CUDA driver version is insufficient for CUDA runtime version"),
        WORDS(cudaErrorDevicesUnavailable, "CUDA-capable device(s) is/are busy or unavailable"),
        WORDS(cudaErrorInvalidDeviceFunction, "invalid device function"),
        WORDS(cudaErrorNoDevice, "no CUDA-capable device is detected"),
        WORDS(cudaErrorInvalidDevice, "invalid device ordinal"),
        WORDS(cudaErrorNoKernelImageForDevice,
              "no kernel image is available for execution on the device"),
        WORDS(cudaErrorInvalidResourceHandle, "invalid resource handle"),
        WORDS(cudaErrorNotReady, "device not ready"),
        WORDS(cudaErrorIllegalAddress, "an illegal memory access was encountered"),
        WORDS(cudaErrorLaunchOutOfResources, "too many resources requested for launch"),
        WORDS(cudaErrorPeerAccessAlreadyEnabled, "peer access is already enabled"),
        WORDS(cudaErrorHostMemoryAlreadyRegistered,
              "part or all of the requested memory range is already mapped"),
        WORDS(cudaErrorHostMemoryNotRegistered,
              "pointer does not correspond to a registered memory region"),
        WORDS(cudaErrorIllegalInstruction, "an illegal instruction was encountered"),
        WORDS(cudaErrorMisalignedAddress, "misaligned address"),
        WORDS(cudaErrorLaunchFailure, "unspecified launch failure"),
        WORDS(cudaErrorNotSupported, "operation not supported"),
    };
    for (size_t i = 0; i < EMU_COUNT(known); i++)
        if (known[i].error == error) return known[i];
    return (error_words){error, "unrecognized error code", "unrecognized error code"};
}

const char *cudaGetErrorName(cudaError_t error) {
    return words_for(error).name;
}

const char *cudaGetErrorString(cudaError_t error) {
    return words_for(error).text;
}
