// NVRTC, by way of the host's compiler. A source becomes a shared object whose accesses are checked
// like any kernel's. The objects are kept in the build tree, under a hash of all that went into
// them.
#include "libraries/nvrtc.h"

#include "runtime/state.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <nvrtc.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_FILES = 64, MOST_ARGUMENTS = 64, LOG_BYTES = 1 << 14 };

static const char builtins[] = EMU_INCLUDE_FOLDER "/emulated_nvrtc.cuh";

// The source comes first, and then its headers.
struct _nvrtcProgram { // NOLINT(bugprone-reserved-identifier): NVIDIA's header names it
    int file_count;
    char *names[MOST_FILES], *texts[MOST_FILES];
    emu_cubin cubin;
    char log[LOG_BYTES];
};

nvrtcResult nvrtcCreateProgram(nvrtcProgram *prog, const char *src, const char *name,
                               int numHeaders, const char *const *headers,
                               const char *const *includeNames) {
    EMU_EXPECT(prog && src && name && numHeaders >= 0 && numHeaders < MOST_FILES,
               NVRTC_ERROR_INVALID_INPUT, "bad arguments to nvrtcCreateProgram");
    nvrtcProgram made = *prog = emu_allocate(sizeof *made);
    for (int f = made->file_count = 0; f <= numHeaders; f = ++made->file_count) {
        made->names[f] = strdup(f == 0 ? name : includeNames[f - 1]);
        made->texts[f] = strdup(f == 0 ? src : headers[f - 1]);
    }
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *prog) {
    for (int f = 0; f < (*prog)->file_count; f++) {
        free((*prog)->names[f]);
        free((*prog)->texts[f]);
    }
    free(*prog);
    *prog = NULL;
    return NVRTC_SUCCESS;
}

typedef struct {
    int count;
    const char *words[MOST_ARGUMENTS];
} command;

static void append(command *to, const char *word) {
    if (to->count == MOST_ARGUMENTS - 1) abort();
    to->words[to->count++] = word;
}

static const char *after(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static bool translate(const char *option, command *compiler, int *capability) {
    if (after(option, "--gpu-architecture=sm_")) {
        *capability = (int)strtol(strchr(option, '_') + 1, NULL, 10);
    } else if (after(option, "--pre-include=")) {
        append(compiler, "-include");
        append(compiler, strchr(option, '=') + 1);
    } else if (after(option, "-D") || after(option, "--std=")) {
        append(compiler, option);
    } else if (strcmp(option, "--fmad=false") == 0) {
        append(compiler, "-ffp-contract=off");
    } else {
        return strcmp(option, "--device-as-default-execution-space") == 0;
    }
    return true;
}

// FNV-1a, with the final zero.
static uint64_t mix(uint64_t hash, const char *text) {
    do hash = (hash ^ (unsigned char)*text) * 0x100000001B3U;
    while (*text++);
    return hash;
}

static void read_text(const char *path, char *text, size_t size) {
    FILE *file = fopen(path, "re");
    text[file ? fread(text, 1, size - 1, file) : 0] = '\0';
    if (file) fclose(file);
}

static uint64_t hash_of(nvrtcProgram program, const command *compiler) {
    char text[LOG_BYTES];
    read_text(builtins, text, sizeof text);
    uint64_t hash = mix(0xCBF29CE484222325U, text);
    for (int f = 0; f < program->file_count; f++)
        hash = mix(mix(hash, program->names[f]), program->texts[f]);
    for (int w = 0; w < compiler->count; w++) hash = mix(hash, compiler->words[w]);
    return hash;
}

static bool write_files(nvrtcProgram program, const char *folder) {
    static const char declaration[] = "__global__ void ";
    const char *kernel = strstr(program->texts[0], declaration);
    for (int f = 0; f < program->file_count; f++) {
        char path[2 * PATH_MAX];
        snprintf(path, sizeof path, "%s/%s", folder, program->names[f]);
        for (char *slash = path + strlen(folder); (slash = strchr(slash + 1, '/')); *slash = '/') {
            *slash = '\0';
            mkdir(path, S_IRWXU);
        }
        FILE *file = fopen(path, "we");
        if (!file) return false;
        fputs(program->texts[f], file);
        if (f == 0 && kernel) {
            kernel += strlen(declaration);
            fprintf(file, "\nEMU_ENTRY(%.*s)\n", (int)strcspn(kernel, "("), kernel);
        }
        if (fclose(file) != 0) return false;
    }
    return true;
}

static bool run_in(const char *folder, const command *compiler) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addchdir_np(&actions, folder);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "log", O_WRONLY | O_CREAT, S_IRWXU);
    pid_t child;
    int status = posix_spawn(&child, compiler->words[0], &actions, NULL,
                             (char *const *)compiler->words, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (status != 0) return false;
    while (waitpid(child, &status, 0) < 0)
        if (errno != EINTR) return false;
    return status == 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

// The object takes its name only when it is whole, since other processes share the folder.
static bool build(nvrtcProgram program, const command *compiler) {
    char folder[PATH_MAX] = EMU_KERNEL_FOLDER "/XXXXXX", path[2 * PATH_MAX];
    mkdir(EMU_KERNEL_FOLDER, S_IRWXU | S_IRWXG | S_IRWXO);
    if (!mkdtemp(folder)) return false;
    bool built = write_files(program, folder) && run_in(folder, compiler);
    snprintf(path, sizeof path, "%s/log", folder);
    read_text(path, program->log, sizeof program->log);
    snprintf(path, sizeof path, "%s/kernel.so", folder);
    built = built && rename(path, program->cubin.shared_object) == 0;
    nftw(folder, remove_entry, MOST_FILES, FTW_DEPTH | FTW_PHYS);
    return built;
}

// For a test that gives the same files and options to the real NVRTC.
static bool keep_sources(nvrtcProgram program, int option_count, const char *const *options) {
    const char *parent = getenv("TILEGRAD_EMULATED_SOURCES");
    if (!parent) return true;
    char folder[PATH_MAX], path[2 * PATH_MAX];
    snprintf(folder, sizeof folder, "%s/%s", parent, program->cubin.label);
    snprintf(path, sizeof path, "%s/options", folder);
    mkdir(folder, S_IRWXU);
    FILE *file = write_files(program, folder) ? fopen(path, "we") : NULL;
    for (int i = 0; file && i < option_count; i++) fprintf(file, "%s\n", options[i]);
    return file && fclose(file) == 0;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram prog, int numOptions, const char *const *options) {
    // As with NVRTC, there are no headers but the program's own.
    static const char *const fixed[] = {EMU_COMPILER,
                                        "-xc++",
                                        "-nostdinc",
                                        "-I.",
                                        "-include",
                                        builtins,
                                        "-O1",
                                        "-w",
                                        "-fPIC",
                                        "-fno-exceptions",
                                        "-fno-strict-aliasing",
                                        "-fsanitize=thread,alignment",
                                        "-fsanitize-recover=alignment",
                                        "--param=tsan-instrument-func-entry-exit=0",
                                        "-shared",
                                        "-nostdlib",
                                        "-Wl,-Bsymbolic",
                                        "-okernel.so"};
    command compiler = {0};
    for (size_t w = 0; w < EMU_COUNT(fixed); w++) append(&compiler, fixed[w]);
    // NVRTC too fuses multiplications with additions unless an option forbids it.
    if (__builtin_cpu_supports("fma")) append(&compiler, "-mfma");
    int capability = 0;
    for (int i = 0; i < numOptions; i++)
        EMU_EXPECT(translate(options[i], &compiler, &capability), NVRTC_ERROR_INVALID_OPTION,
                   "NVRTC's option %s is not emulated", options[i]);
    append(&compiler, prog->names[0]);
    prog->cubin = (emu_cubin){.mark = EMU_CUBIN_MARK, .capability = capability};
    snprintf(prog->cubin.label, sizeof prog->cubin.label, "compiled-%016" PRIx64,
             hash_of(prog, &compiler));
    snprintf(prog->cubin.shared_object, sizeof prog->cubin.shared_object,
             EMU_KERNEL_FOLDER "/%s.so", prog->cubin.label);
    EMU_EXPECT(keep_sources(prog, numOptions, options), NVRTC_ERROR_INTERNAL_ERROR,
               "cannot write in TILEGRAD_EMULATED_SOURCES: %s", strerror(errno));
    if (emu_machine.counts_only) return NVRTC_SUCCESS;
    EMU_EXPECT(access(prog->cubin.shared_object, R_OK) == 0 || build(prog, &compiler),
               NVRTC_ERROR_COMPILATION, "%s could not compile a kernel in %s: %.800s", EMU_COMPILER,
               EMU_KERNEL_FOLDER, prog->log);
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram prog, size_t *logSizeRet) {
    *logSizeRet = strlen(prog->log) + 1;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram prog, char *log) {
    memcpy(log, prog->log, strlen(prog->log) + 1);
    return NVRTC_SUCCESS;
}

// There is machine code only for a real architecture, which is one named sm_.
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram prog, size_t *cubinSizeRet) {
    *cubinSizeRet = prog->cubin.capability ? sizeof prog->cubin : 0;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram prog, char *cubin) {
    if (prog->cubin.capability) memcpy(cubin, &prog->cubin, sizeof prog->cubin);
    return NVRTC_SUCCESS;
}

const char *nvrtcGetErrorString(nvrtcResult result) {
    return result == NVRTC_ERROR_COMPILATION ? "NVRTC_ERROR_COMPILATION" : "an error of NVRTC";
}
