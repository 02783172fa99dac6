#include "scheduler/policy/plugin.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <tilegrad/policy.h>
#include <unistd.h>

static void *plugin;

static bool refuse(const char *path, const char *cause) {
    tg_raise(TG_ERROR_ARGUMENT, "cannot use %s as a scheduler: %s", path, cause);
    return false;
}

/* dlopen would wait for ever on a pipe, and crash on a copy that was cut short. */
static bool check_file(const char *path) {
    int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0) return refuse(path, strerror(errno));
    struct stat status;
    ElfW(Ehdr) header;
    bool is_elf = fstat(file, &status) == 0 && S_ISREG(status.st_mode) &&
                  read(file, &header, sizeof header) == sizeof header &&
                  memcmp(header.e_ident, ELFMAG, SELFMAG) == 0;
    close(file);
    if (!is_elf) return refuse(path, "it is not a shared object");
    if (header.e_shoff + (size_t)header.e_shnum * header.e_shentsize > (size_t)status.st_size)
        return refuse(path, "the file is cut short");
    return true;
}

static bool check_export(const char *path, const tg_policy_export *given) {
    const tg_policy_export own = TG_POLICY_EXPORT_OF(NULL);
    char cause[256];
    if (!given) return refuse(path, "it is no policy, since it lacks TG_EXPORT_POLICY");
    if (given->version < 1 || given->version > own.version) {
        snprintf(cause, sizeof cause,
                 "it was built for version %d of the policy interface, and this release has %d",
                 given->version, own.version);
        return refuse(path, cause);
    }
    if (given->starpu_release != own.starpu_release || given->task_size != own.task_size ||
        given->policy_size != own.policy_size || given->most_workers != own.most_workers) {
        snprintf(cause, sizeof cause,
                 "it was built with the headers of another StarPU (%d.%d, %d workers, tasks of %d "
                 "bytes) than tilegrad (%d.%d, %d, %d)",
                 given->starpu_release / 100, given->starpu_release % 100, given->most_workers,
                 given->task_size, own.starpu_release / 100, own.starpu_release % 100,
                 own.most_workers, own.task_size);
        return refuse(path, cause);
    }
    if (!given->policy || !given->policy->push_task)
        return refuse(path, "its policy has no push_task");
    if (!given->policy->policy_name) return refuse(path, "its policy has no policy_name");
    return true;
}

const struct starpu_sched_policy *tg_load_plugin(const char *path) {
    if (!check_file(path)) return NULL;
    /* For a bare name, dlopen would search the system's folders and not the working one. */
    char explicit_path[PATH_MAX + 2];
    snprintf(explicit_path, sizeof explicit_path, "%s%s", strchr(path, '/') ? "" : "./", path);
    plugin = dlopen(explicit_path, RTLD_NOW | RTLD_LOCAL);
    if (!plugin) {
        refuse(path, dlerror());
        return NULL;
    }
    const tg_policy_export *given = dlsym(plugin, "tg_exported_policy");
    if (check_export(path, given)) return given->policy;
    tg_unload_plugin();
    return NULL;
}

bool tg_plugin_wants_moves(void) {
    return plugin && dlsym(plugin, "tg_policy_wants_planned_moves");
}

void tg_unload_plugin(void) {
    if (plugin) dlclose(plugin);
    plugin = NULL;
}
