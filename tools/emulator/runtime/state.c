#include "runtime/state.h"

#include "runtime/memory.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

emu_settings emu_machine;
emu_device emu_devices[EMU_MAX_DEVICES];
_Thread_local int emu_current_device;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int lock_depth;
static _Thread_local cudaError_t last_error;
static char last_complaint[EMU_MESSAGE_BYTES];
static long failure_countdown[EMULATED_FAILURE_KINDS];

static void (*the_witness)(const emulated_event *event);

static long setting(const char *name, long fallback, long least, long most) {
    const char *text = getenv(name);
    if (!text || !*text) return fallback;
    char *end;
    errno = 0;
    long value = strtol(text, &end, 10);
    if (errno || *end || value < least || value > most) {
        emu_complain("%s is '%s', but must be a whole number from %ld to %ld", name, text, least,
                     most);
        _Exit(2);
    }
    return value;
}

void emu_read_settings(void) {
    enum { H100_MIB = 81100, H100_CAPABILITY = 90 };
    bool counts_only = setting("TILEGRAD_EMULATED_COUNTS_ONLY", 0, 0, 1);
    emu_machine = (emu_settings){
        .devices = (int)setting("TILEGRAD_EMULATED_GPUS", 1, 0, EMU_MAX_DEVICES),
        .memory_bytes =
            (size_t)setting("TILEGRAD_EMULATED_MEMORY_MIB", counts_only ? H100_MIB : 1024, 1,
                            counts_only ? 1 << 18 : 1 << 14)
            << 20,
        .capability = (int)setting("TILEGRAD_EMULATED_CAPABILITY",
                                   counts_only ? H100_CAPABILITY : 80, 10, 999),
        .driver_version = (int)setting("TILEGRAD_EMULATED_DRIVER", CUDART_VERSION, 0, 99990),
        .small_devices = (int)setting("TILEGRAD_EMULATED_SMALL_GPUS", 0, 0, EMU_MAX_DEVICES),
        .prohibited_devices =
            (int)setting("TILEGRAD_EMULATED_PROHIBITED_GPUS", 0, 0, EMU_MAX_DEVICES),
        .nvlink_group = (int)setting("TILEGRAD_EMULATED_NVLINK_GROUP",
                                     counts_only ? EMU_MAX_DEVICES : 1, 1, EMU_MAX_DEVICES),
        .held_bytes = (size_t)setting("TILEGRAD_EMULATED_HELD_MIB", 0, 0, 1 << 18) << 20,
        .cudnn_version =
            (int)setting("TILEGRAD_EMULATED_CUDNN", counts_only ? 91900 : 0, 90000, 99999),
        .cudnn_backward_algorithm = (int)setting("TILEGRAD_EMULATED_CUDNN_BACKWARD", 1, 1, 5),
        .cudnn_engines = (int)setting("TILEGRAD_EMULATED_CUDNN_ENGINES", 2, 0, 2),
        .refused_products = (int)setting("TILEGRAD_EMULATED_REFUSED_PRODUCTS", 0, 0, 2),
        .cudnn_writes_scores = setting("TILEGRAD_EMULATED_CUDNN_WRITES_SCORES", 0, 0, 1),
        .counts_only = counts_only,
    };
    if (emu_current_device >= emu_machine.devices) emu_current_device = 0;
}

static void read_environment(void) {
    static const char *const names[EMULATED_FAILURE_KINDS] = {
        [EMULATED_LAUNCH] = "TILEGRAD_EMULATED_FAIL_LAUNCH",
        [EMULATED_KERNEL] = "TILEGRAD_EMULATED_FAIL_KERNEL",
        [EMULATED_ALLOCATION] = "TILEGRAD_EMULATED_FAIL_ALLOCATION",
        [EMULATED_HOST_ALLOCATION] = "TILEGRAD_EMULATED_FAIL_HOST_ALLOCATION",
    };
    emu_read_settings();
    for (size_t kind = 0; kind < EMU_COUNT(names); kind++)
        failure_countdown[kind] = setting(names[kind], 0, 0, LONG_MAX);
}

int emu_lock(void) {
    if (lock_depth++ == 0) pthread_mutex_lock(&mutex);
    if (emu_machine.memory_bytes == 0) read_environment();
    return lock_depth;
}

void emu_unlock(const int *held) {
    if (*held == 1) emu_close_device_memory();
    if (--lock_depth == 0) pthread_mutex_unlock(&mutex);
}

bool emu_holds_lock(void) {
    return lock_depth > 0;
}

cudaError_t emu_set_error(cudaError_t error) {
    if (error != cudaSuccess) last_error = error;
    return error;
}

cudaError_t emu_driver_status(void) {
    // Within one major version, a newer runtime accepts an older driver.
    if (emu_machine.driver_version / 1000 < CUDART_VERSION / 1000)
        return emu_set_error(cudaErrorInsufficientDriver);
    return emu_set_error(emu_machine.devices == 0 ? cudaErrorNoDevice : cudaSuccess);
}

cudaError_t emu_check_device_number(int device) {
    EMU_TRY(emu_driver_status());
    EMU_REQUIRE(device >= 0 && device < emu_machine.devices, cudaErrorInvalidDevice,
                "there is no device %d among %d", device, emu_machine.devices);
    return cudaSuccess;
}

cudaError_t emu_check_context(int device) {
    EMU_TRY(emu_check_device_number(device));
    EMU_REQUIRE(device >= emu_machine.prohibited_devices, cudaErrorDevicesUnavailable,
                "a call needs a context on device %d, whose use is prohibited", device);
    return cudaSuccess;
}

cudaError_t emu_device_status(int device) {
    EMU_TRY(emu_check_context(device));
    return emu_set_error(emu_devices[device].sticky_error);
}

cudaError_t cudaPeekAtLastError(void) {
    EMU_LOCK();
    cudaError_t sticky = emu_devices[emu_current_device].sticky_error;
    return sticky != cudaSuccess ? sticky : last_error;
}

cudaError_t cudaGetLastError(void) {
    cudaError_t error = cudaPeekAtLastError();
    last_error = cudaSuccess;
    return error;
}

void emu_complain(const char *format, ...) {
    static pthread_mutex_t complaint_mutex = PTHREAD_MUTEX_INITIALIZER;
    va_list arguments;
    va_start(arguments, format);
    pthread_mutex_lock(&complaint_mutex);
    vsnprintf(last_complaint, sizeof last_complaint, format, arguments);
    fprintf(stderr, "emulated GPU: %s\n", last_complaint);
    pthread_mutex_unlock(&complaint_mutex);
    va_end(arguments);
}

void emu_spoil(int device, cudaError_t error, const char *format, ...) {
    char cause[EMU_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    emu_complain("on device %d, %s", device, cause);
    emu_devices[device].sticky_error = error;
}

bool emu_failure_is_due(emulated_failure kind) {
    return failure_countdown[kind] > 0 && --failure_countdown[kind] == 0;
}

bool emu_is_wrong(const char *part) {
    const char *named = getenv("TILEGRAD_EMULATED_WRONG");
    return named && strcmp(named, part) == 0;
}

void emulated_fail(emulated_failure kind, long nth) {
    EMU_LOCK();
    failure_countdown[kind] = nth;
}

void emulated_set_witness(void (*witness)(const emulated_event *event)) {
    EMU_LOCK();
    the_witness = witness;
}

void emu_tell_witness(emulated_event event) {
    EMU_LOCK();
    if (the_witness) the_witness(&event);
}

const char *emulated_last_complaint(void) {
    return last_complaint;
}

void emulated_reset(void) {
    EMU_LOCK();
    for (emu_current_device = 0; emu_current_device < EMU_MAX_DEVICES; emu_current_device++)
        cudaDeviceReset();
    emu_current_device = 0;
    last_error = cudaSuccess;
    last_complaint[0] = '\0';
    read_environment();
}

void *emu_allocate(size_t bytes) {
    void *memory = calloc(bytes ? bytes : 1, 1);
    if (!memory) {
        emu_complain("the host cannot supply %zu bytes", bytes);
        abort();
    }
    return memory;
}

static void *handles[EMU_HANDLE_KINDS];

static int compare_addresses(const void *a, const void *b) {
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

void *emu_handle_create(emu_handle_kind kind, size_t bytes) {
    EMU_LOCK();
    void *handle = emu_allocate(bytes);
    if (!tsearch(handle, &handles[kind], compare_addresses)) abort();
    return handle;
}

bool emu_handle_is(const void *handle, emu_handle_kind kind) {
    EMU_LOCK();
    return handle && tfind(handle, &handles[kind], compare_addresses);
}

bool emu_handle_destroy(void *handle, emu_handle_kind kind) {
    EMU_LOCK();
    if (!tdelete(handle, &handles[kind], compare_addresses)) return false;
    free(handle);
    return true;
}
