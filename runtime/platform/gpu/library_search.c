#include "runtime/platform/gpu/library_search.h"

#include "runtime/base/shape.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* A Python on a busy network file system can take seconds to start. */
enum { PYTHON_PATIENCE_MS = 20000 };

typedef struct {
    const char *file;
    tg_path_visitor visit;
    void *context;
} search;

bool tg_search_folder(const char *folder, const char *pattern, tg_path_visitor visit,
                      void *context) {
    char whole[2 * PATH_MAX + NAME_MAX];
    if (!folder || *folder != '/' || strlen(folder) >= PATH_MAX) return false;
    size_t length = 0;
    for (; *folder; folder++) {
        if (strchr("*?[{},\\", *folder)) whole[length++] = '\\';
        whole[length++] = *folder;
    }
    snprintf(whole + length, sizeof whole - length, "/%s", pattern);
    glob_t found = {0};
    bool is_done = false;
    if (glob(whole, GLOB_BRACE, NULL, &found) == 0)
        for (size_t f = 0; f < found.gl_pathc && !is_done; f++)
            is_done = visit(found.gl_pathv[f], context);
    globfree(&found);
    return is_done;
}

static bool search_under(const char *root, const char *folders, const search *wanted) {
    char pattern[NAME_MAX];
    snprintf(pattern, sizeof pattern, "%s%s", folders, wanted->file);
    return tg_search_folder(root, pattern, wanted->visit, wanted->context);
}

/* NVIDIA's HPC SDK keeps cuBLAS in math_libs, beside its toolkits. */
static bool search_toolkit(const char *root, void *wanted) {
    return search_under(root, "{lib64,lib,targets/*/lib}/", wanted) ||
           search_under(root, "{,../,../../}math_libs/{,*/}lib64/", wanted);
}

static bool search_toolkit_of(const char *nvcc, void *wanted) {
    char root[PATH_MAX];
    if (!realpath(nvcc, root)) return false;
    for (int level = 0; level < 2 && *root; level++) *strrchr(root, '/') = '\0';
    return search_toolkit(root, wanted);
}

static bool search_plain_folder(const char *folder, void *wanted) {
    return search_under(folder, "", wanted);
}

/* CUDA 13's wheels share nvidia/cu13, and each of the others has a folder of its own. */
static bool search_wheels(const char *packages, void *wanted) {
    return search_under(packages, "nvidia/*/lib/", wanted);
}

static bool visit_list(const char *list, const char *separator, tg_path_visitor visit,
                       void *context) {
    while (list && *list) {
        int length = (int)strcspn(list, separator);
        char entry[PATH_MAX];
        snprintf(entry, sizeof entry, "%.*s", length, list);
        if (*entry == '/' && visit(entry, context)) return true;
        list += length + (list[length] != '\0');
    }
    return false;
}

static bool visit_variable(const char *name, tg_path_visitor visit, void *context) {
    return visit_list(secure_getenv(name), ":", visit, context);
}

typedef struct {
    const char *name;
    char path[PATH_MAX + NAME_MAX];
} program;

static bool holds_program(const char *folder, void *context) {
    program *sought = context;
    snprintf(sought->path, sizeof sought->path, "%s/%s", folder, sought->name);
    return access(sought->path, X_OK) == 0;
}

static bool find_on_path(program *sought) {
    return visit_variable("PATH", holds_program, sought);
}

/* Reads until the writer has finished, the text is full, or patience runs out. */
static void read_answer(int pipe, char *text, size_t size) {
    size_t length = 0;
    while (length + 1 < size) {
        int ready = poll(&(struct pollfd){.fd = pipe, .events = POLLIN}, 1, PYTHON_PATIENCE_MS);
        if (ready < 0 && errno == EINTR) continue;
        ssize_t count = ready > 0 ? read(pipe, text + length, size - length - 1) : 0;
        if (count <= 0) break;
        length += (size_t)count;
    }
    text[length] = '\0';
}

/* Only Python knows where its packages are, since it may be a version manager's script. With -E it
 * ignores PYTHONPATH, which may name the working folder, and `sys` is built into it. */
static void list_package_folders(char *python, char *lines, size_t size) {
    char *arguments[] = {python, "-E", "-c", "import sys; print(*sys.path, sep='\\n')", NULL};
    int ends[2];
    *lines = '\0';
    if (pipe2(ends, O_CLOEXEC) != 0) return;
    posix_spawn_file_actions_t files;
    pid_t child = 0;
    if (posix_spawn_file_actions_init(&files) == 0) {
        if (posix_spawn_file_actions_adddup2(&files, ends[1], STDOUT_FILENO) != 0 ||
            posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0) != 0 ||
            posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0) !=
                0 ||
            posix_spawn(&child, python, &files, NULL, arguments, environ) != 0)
            child = 0;
        posix_spawn_file_actions_destroy(&files);
    }
    close(ends[1]);
    if (child > 0) {
        read_answer(ends[0], lines, size);
        if (waitpid(child, NULL, WNOHANG) == 0 && kill(child, SIGKILL) == 0)
            TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    }
    close(ends[0]);
}

static bool search_python(search *wanted) {
    if (visit_variable("PYTHONPATH", search_wheels, wanted)) return true;
    program python = {.name = "python3"};
    if (!find_on_path(&python)) return false;
    char folders[4 * PATH_MAX];
    list_package_folders(python.path, folders, sizeof folders);
    return visit_list(folders, "\n", search_wheels, wanted);
}

bool tg_search_for_library(const char *file, tg_path_visitor visit, void *context) {
    /* What people set by hand, and then what modules of EasyBuild, Cray and NVIDIA set. */
    static const char *const roots[] = {
        "CUDNN_HOME",  "CUDNN_PATH", "CUDNN_ROOT",       "CUDA_HOME",  "CUDA_PATH",   "CUDA_ROOT",
        "EBROOTCUDNN", "EBROOTCUDA", "CUDATOOLKIT_HOME", "NVHPC_ROOT", "CONDA_PREFIX"};
    search wanted = {file, visit, context};
    for (int r = 0; r < TG_COUNT_OF(roots); r++)
        if (visit_variable(roots[r], search_toolkit, &wanted)) return true;
    program nvcc = {.name = "nvcc"};
    /* What the user's environment names comes before what merely lies on the machine. */
    return visit_variable("LIBRARY_PATH", search_plain_folder, &wanted) ||
           (find_on_path(&nvcc) && search_toolkit_of(nvcc.path, &wanted)) ||
           search_python(&wanted) ||
           tg_search_folder("/usr/local", "cuda{,-*}", search_toolkit, &wanted) ||
           search_toolkit("/opt/cuda", &wanted);
}
