#include "runtime/platform/cgroup.h"

#include "runtime/base/shape.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The number at place `index` on a file's line. No file, and the word "max", read as 0. */
static int64_t read_setting(const char *folder, const char *file, int index) {
    char path[2 * PATH_MAX], text[64] = "", *next = text;
    snprintf(path, sizeof path, "%s/%s", folder, file);
    FILE *stream = fopen(path, "re");
    if (stream && !fgets(text, sizeof text, stream)) *text = '\0';
    if (stream) fclose(stream);
    int64_t value = 0;
    for (int i = 0; i <= index; i++) value = strtoll(next, &next, 10);
    return value;
}

static int64_t memory_in(const char *folder, bool is_unified) {
    return read_setting(folder, is_unified ? "memory.max" : "memory.limit_in_bytes", 0);
}

/* Past this the kernel does not kill the job, but slows it to a crawl. */
static int64_t unthrottled_memory_in(const char *folder, bool is_unified) {
    return is_unified ? read_setting(folder, "memory.high", 0) : 0;
}

static int64_t cores_in(const char *folder, bool is_unified) {
    int64_t quota = read_setting(folder, is_unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
    int64_t period = is_unified ? read_setting(folder, "cpu.max", 1)
                                : read_setting(folder, "cpu.cfs_period_us", 0);
    return quota > 0 && period > 0 ? tg_max64(quota / period, 1) : 0;
}

static bool is_listed(const char *controller, char *list) {
    while (list)
        if (strcmp(strsep(&list, ","), controller) == 0) return true;
    return false;
}

/* The least that the process's group or one above it allows. A line reads ID:CONTROLLERS:PATH, and
 * that of the unified hierarchy names no controller. */
static int64_t least_limit(const char *controller, int64_t (*limit_in)(const char *, bool)) {
    int64_t least = INT64_MAX;
    FILE *groups = fopen("/proc/self/cgroup", "re");
    char line[PATH_MAX];
    while (groups && fgets(line, sizeof line, groups)) {
        line[strcspn(line, "\n")] = '\0';
        char *group = line;
        strsep(&group, ":");
        char *controllers = strsep(&group, ":");
        bool is_unified = group && !*controllers;
        if (!group || !(is_unified || is_listed(controller, controllers))) continue;
        for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
            *end = '\0';
            char folder[PATH_MAX + 64];
            snprintf(folder, sizeof folder, "/sys/fs/cgroup/%s%s", is_unified ? "" : controller,
                     group);
            int64_t limit = limit_in(folder, is_unified);
            if (limit > 0) least = tg_min64(least, limit);
        }
    }
    if (groups) fclose(groups);
    return least;
}

int64_t tg_cgroup_memory(void) {
    return tg_min64(least_limit("memory", memory_in), least_limit("memory", unthrottled_memory_in));
}

int64_t tg_cgroup_cores(void) {
    return least_limit("cpu", cores_in);
}
