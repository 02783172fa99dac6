#include "tests/tools/emulator/support.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

int reset_devices(void **state) {
    (void)state;
    setenv("TILEGRAD_EMULATED_GPUS", "2", 1);
    setenv("TILEGRAD_EMULATED_MEMORY_MIB", "16", 1);
    unsetenv("TILEGRAD_EMULATED_CAPABILITY");
    unsetenv("TILEGRAD_EMULATED_DRIVER");
    unsetenv("TILEGRAD_EMULATED_FAIL_ALLOCATION");
    emulated_reset();
    return 0;
}

static void assert_contains(const char *text, const char *words) {
    if (!strstr(text, words)) fail_msg("'%s' does not say '%s'", text, words);
}

void assert_complaint(const char *words) {
    assert_contains(emulated_last_complaint(), words);
}

void assert_fatal(void (*function)(void), const char *words) {
    FILE *output = tmpfile();
    assert_non_null(output);
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        dup2(fileno(output), STDERR_FILENO);
        function();
        _exit(0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    char text[4096] = "";
    assert_true(pread(fileno(output), text, sizeof text - 1, 0) >= 0);
    fclose(output);
    assert_contains(text, words);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}

void *device_memory(size_t bytes) {
    void *memory;
    assert_ok(cudaMalloc(&memory, bytes));
    return memory;
}

void *upload(const void *values, size_t bytes) {
    void *memory = device_memory(bytes);
    assert_ok(cudaMemcpy(memory, values, bytes, cudaMemcpyHostToDevice));
    assert_ok(cudaStreamSynchronize(NULL));
    return memory;
}

cudaStream_t new_stream(void) {
    cudaStream_t stream;
    assert_ok(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

void download(void *values, const void *memory, size_t bytes) {
    assert_ok(cudaDeviceSynchronize());
    assert_ok(cudaMemcpy(values, memory, bytes, cudaMemcpyDeviceToHost));
}

void assert_device_holds(const void *memory, const void *expected, size_t bytes) {
    void *values = test_malloc(bytes);
    download(values, memory, bytes);
    assert_memory_equal(values, expected, bytes);
    test_free(values);
}
