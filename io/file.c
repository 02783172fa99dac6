#include "io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/support.h"

tg_status tg_raise_errno(const char *verb, const char *path) {
    return tg_raise(TG_ERROR_IO, "cannot %s %s: %m", verb, path);
}

static tg_status map_descriptor(int descriptor, const char *path, tg_bytes *bytes) {
    struct stat file;
    if (fstat(descriptor, &file) != 0) return tg_raise_errno("read", path);
    if (!S_ISREG(file.st_mode))
        return tg_raise(TG_ERROR_IO, "cannot read %s: it is %s", path,
                        S_ISDIR(file.st_mode) ? "a folder" : "not a regular file");
    if (file.st_size == 0) return tg_raise(TG_ERROR_FORMAT, "%s: the file is empty", path);
    void *data = mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED) return tg_raise_errno("map", path);
    *bytes = (tg_bytes){data, (size_t)file.st_size};
    return TG_OK;
}

tg_status tg_file_map(const char *path, tg_bytes *bytes) {
    *bytes = (tg_bytes){0};
    if (!path) return tg_raise(TG_ERROR_ARGUMENT, "the path to read is NULL");
    /* Without O_NONBLOCK, a pipe that nobody writes would hang here. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) return tg_raise_errno("read", path);
    tg_status status = map_descriptor(descriptor, path, bytes);
    close(descriptor);
    return status;
}

void tg_file_unmap(tg_bytes *bytes) {
    if (bytes->data) munmap((void *)bytes->data, bytes->size);
    *bytes = (tg_bytes){0};
}

void tg_file_forget(tg_bytes part) {
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE), start = (uintptr_t)part.data / page * page;
    madvise((void *)start, (uintptr_t)part.data + part.size - start, MADV_DONTNEED);
}

tg_status tg_check_not_lfs_pointer(tg_bytes bytes) {
    static const char pointer[] = "version https://git-lfs";
    if (bytes.size < sizeof pointer || memcmp(bytes.data, pointer, strlen(pointer)) != 0)
        return TG_OK;
    return tg_raise(TG_ERROR_FORMAT, "this is a Git LFS pointer; fetch it with git lfs pull");
}

bool tg_has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

bool tg_file_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool tg_is_folder(const char *path) {
    struct stat file;
    return stat(path, &file) == 0 && S_ISDIR(file.st_mode);
}

bool tg_folder_has(const char *folder, const char *name) {
    struct stat file;
    char *path = tg_text("%s/%s", folder, name);
    bool found = path && lstat(path, &file) == 0;
    free(path);
    return found;
}

tg_status tg_make_folders(const char *path) {
    char *part = tg_text("%s/", path);
    if (!part) return TG_ERROR_MEMORY;
    tg_status status = TG_OK;
    for (char *end = strchr(part + 1, '/'); end && status == TG_OK; end = strchr(end + 1, '/')) {
        *end = '\0';
        if (mkdir(part, 0777) != 0 && !tg_is_folder(part))
            status = tg_raise_errno("make the folder", part);
        *end = '/';
    }
    free(part);
    return status;
}

/* A rename survives a power cut only once its folder is on the disk. Some file systems cannot sync
 * a folder, and say so with EINVAL. */
static tg_status sync_folder(const char *folder) {
    int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0) return tg_raise_errno("open", folder);
    bool synced = fsync(descriptor) == 0 || errno == EINVAL;
    tg_status status = synced ? TG_OK : tg_raise_errno("sync", folder);
    close(descriptor);
    return status;
}

static tg_status complete(FILE *stream, const char *path) {
    if (fflush(stream) != 0 || ferror(stream) || fsync(fileno(stream)) != 0)
        return tg_raise_errno("write", path);
    return TG_OK;
}

tg_status tg_file_replace(const char *path, tg_status (*write)(FILE *stream, const void *content),
                          const void *content) {
    if (!path) return tg_raise(TG_ERROR_ARGUMENT, "the path to write is NULL");
    struct stat old;
    if (stat(path, &old) == 0 && !S_ISREG(old.st_mode))
        return tg_raise(TG_ERROR_IO, "cannot write %s: it is not a regular file", path);

    /* mkstemp would ignore the umask, and leave the file private. */
    unsigned long suffix;
    if (getentropy(&suffix, sizeof suffix) != 0) return tg_raise_errno("write", path);
    char *temporary = tg_text("%s.%lx.part", path, suffix);
    if (!temporary) return TG_ERROR_MEMORY;

    FILE *stream = fopen(temporary, "wxe");
    tg_status status = stream ? write(stream, content) : tg_raise_errno("write", path);
    if (status == TG_OK) status = complete(stream, path);
    if (stream && fclose(stream) != 0 && status == TG_OK) status = tg_raise_errno("write", path);
    if (status == TG_OK && rename(temporary, path) != 0) status = tg_raise_errno("write", path);
    if (status == TG_OK)
        status = sync_folder(dirname(temporary));
    else if (stream)
        unlink(temporary);
    free(temporary);
    return status;
}
