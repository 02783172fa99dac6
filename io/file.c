/* Making, syncing, replacing and removing files. mapping.c has the calls of file.h that map
 * them. */
#include "io/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <tilegrad/ranks.h>
#include <tilegrad/rehearsal.h>
#include <unistd.h>

#include "io/support.h"

tg_status tg_raise_errno(const char *verb, const char *path) {
    return tg_raise(errno == ENOMEM ? TG_ERROR_MEMORY : TG_ERROR_IO, "cannot %s %s: %m", verb,
                    path);
}

bool tg_is_lfs_pointer(tg_bytes bytes) {
    static const char pointer[] = "version https://git-lfs";
    return bytes.size >= sizeof pointer && memcmp(bytes.data, pointer, strlen(pointer)) == 0;
}

tg_status tg_check_not_lfs_pointer(tg_bytes bytes) {
    if (!tg_is_lfs_pointer(bytes)) return TG_OK;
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

/* Some file systems cannot sync a folder, and say so with EINVAL. */
tg_status tg_sync_folder(const char *folder) {
    int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0) return tg_raise_errno("open", folder);
    bool synced = fsync(descriptor) == 0 || errno == EINVAL;
    tg_status status = synced ? TG_OK : tg_raise_errno("sync", folder);
    close(descriptor);
    return status;
}

static tg_status sync_parent(const char *path) {
    char *copy = tg_text("%s", path);
    tg_status status = copy ? tg_sync_folder(dirname(copy)) : TG_ERROR_MEMORY;
    free(copy);
    return status;
}

tg_status tg_make_folders(const char *path) {
    char *part = tg_text("%s/", path);
    if (!part) return TG_ERROR_MEMORY;
    tg_status status = TG_OK;
    for (char *end = strchr(part + 1, '/'); end && status == TG_OK; end = strchr(end + 1, '/')) {
        *end = '\0';
        if (mkdir(part, 0777) == 0)
            status = sync_parent(part);
        else if (!tg_is_folder(part))
            status = tg_raise_errno("make the folder", part);
        *end = '/';
    }
    free(part);
    return status;
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *walk) {
    (void)file, (void)kind, (void)walk;
    return remove(path);
}

tg_status tg_remove_tree(const char *path) {
    if (nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0 || errno == ENOENT) return TG_OK;
    return tg_raise_errno("remove", path);
}

char *tg_partial_name(const char *path, uint64_t suffix) {
    return tg_text("%s.%016" PRIx64 ".part", path, suffix);
}

bool tg_is_partial_name(const char *name) {
    enum { DIGITS = 16, ENDING = 1 + DIGITS + sizeof ".part" - 1 };
    if (strlen(name) <= ENDING) return false;
    const char *ending = name + strlen(name) - ENDING;
    return *ending == '.' && strspn(ending + 1, "0123456789abcdef") == DIGITS &&
           strcmp(ending + 1 + DIGITS, ".part") == 0;
}

tg_status tg_remove_partials(const char *folder) {
    DIR *listing = opendir(folder);
    if (!listing) return errno == ENOENT ? TG_OK : tg_raise_errno("read", folder);
    tg_status status = TG_OK;
    for (const struct dirent *entry; status == TG_OK && (entry = readdir(listing));) {
        if (!tg_is_partial_name(entry->d_name)) continue;
        char *path = tg_text("%s/%s", folder, entry->d_name);
        status = path ? tg_remove_tree(path) : TG_ERROR_MEMORY;
        free(path);
    }
    closedir(listing);
    return status;
}

tg_status tg_write_bytes(FILE *stream, const void *bytes) {
    fwrite(((const tg_bytes *)bytes)->data, 1, ((const tg_bytes *)bytes)->size, stream);
    return TG_OK;
}

/* Closes a new file once it is on the disk, or removes it. Errors speak of `name`. */
static tg_status finish(FILE *stream, const char *path, const char *name, tg_status status) {
    if (status == TG_OK && (fflush(stream) != 0 || ferror(stream) || fsync(fileno(stream)) != 0))
        status = tg_raise_errno("write", name);
    if (fclose(stream) != 0 && status == TG_OK) status = tg_raise_errno("write", name);
    if (status != TG_OK) unlink(path);
    return status;
}

tg_status tg_file_create(const char *path, tg_file_writer write, const void *content) {
    FILE *stream = fopen(path, "wxe");
    return stream ? finish(stream, path, path, write(stream, content))
                  : tg_raise_errno("write", path);
}

static tg_status check_kind(const char *path, const char *extension, size_t offset,
                            const char *mark) {
    struct stat old;
    if (!path || tg_has_extension(path, extension) || stat(path, &old) != 0 ||
        !S_ISREG(old.st_mode) || old.st_size == 0)
        return TG_OK;
    tg_bytes file;
    tg_status status = tg_file_map(path, &file);
    if (status == TG_OK &&
        (file.size < offset + strlen(mark) || memcmp(file.data + offset, mark, strlen(mark)) != 0))
        status = tg_raise(TG_ERROR_IO, "%s exists and is no %s file, so it is not replaced", path,
                          extension);
    tg_file_unmap(&file);
    return status;
}

tg_status tg_check_replaceable(const char *path, const char *extension, size_t offset,
                               const char *mark) {
    return tg_share_status(tg_this_rank() == 0 ? check_kind(path, extension, offset, mark) : TG_OK);
}

static tg_status choose_partial(const char *path, char **partial) {
    struct stat old;
    if (stat(path, &old) == 0 && !S_ISREG(old.st_mode))
        return tg_raise(TG_ERROR_IO, "cannot write %s: it is not a regular file", path);

    /* mkstemp would ignore the umask, and leave the file private. */
    uint64_t suffix;
    if (getentropy(&suffix, sizeof suffix) != 0) return tg_raise_errno("write", path);
    *partial = tg_partial_name(path, suffix);
    return *partial ? TG_OK : TG_ERROR_MEMORY;
}

static tg_status publish(FILE *stream, const char *partial, const char *path, tg_status status) {
    status = finish(stream, partial, path, status);
    if (status == TG_OK && rename(partial, path) != 0) {
        status = tg_raise_errno("write", path);
        unlink(partial);
    }
    return status == TG_OK ? sync_parent(path) : status;
}

/* `write` may read tensors, which all ranks must do together. So the other ranks call it too, on
 * /dev/null, as does a rehearsal. */
tg_status tg_file_replace(const char *path, tg_file_writer write, const void *content) {
    if (!path) return tg_raise(TG_ERROR_ARGUMENT, "the path to write is NULL");
    char *partial = NULL;
    bool writes = tg_this_rank() == 0 && !tg_is_rehearsing();
    tg_status status = writes ? choose_partial(path, &partial) : TG_OK;
    FILE *stream = status != TG_OK ? NULL
                   : partial       ? fopen(partial, "wxe")
                                   : fopen("/dev/null", "we");
    if (status == TG_OK && !stream) status = tg_raise_errno("write", path);
    status = tg_share_status(status);
    bool is_begun = status == TG_OK;
    if (is_begun) status = write(stream, content);
    if (stream && partial)
        status = publish(stream, partial, path, status);
    else if (stream)
        fclose(stream);
    free(partial);
    return is_begun ? tg_share_status(status) : status;
}
