/* Writing and reading manifest.json, and checking files against it. */
#include "nn/checkpoint/manifest.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "io/json.h"
#include "io/support.h"

typedef struct {
    char text[48];
} file_name;

static file_name name_of(size_t file) {
    file_name name = {"state.json"};
    if (file >= TG_FIRST_PART)
        snprintf(name.text, sizeof name.text, "part-%05zu.safetensors", file - TG_FIRST_PART);
    return name;
}

char *tg_checkpoint_file(const char *checkpoint, size_t file) {
    return tg_text("%s/%s", checkpoint, name_of(file).text);
}

void tg_add_to_sum(tg_file_sum *sum, tg_bytes bytes) {
    sum->bytes += (int64_t)bytes.size;
    sum->crc32 = (int64_t)crc32_z((uLong)sum->crc32, bytes.data, bytes.size);
}

tg_status tg_write_manifest(const char *checkpoint, const tg_manifest *manifest) {
    json_t *files = json_array();
    bool failed = false;
    for (size_t i = 0; i < manifest->file_count; i++)
        failed |=
            json_array_append_new(files, json_pack("{ss sI sI}", "name", name_of(i).text, "bytes",
                                                   (json_int_t)manifest->sums[i].bytes, "crc32",
                                                   (json_int_t)manifest->sums[i].crc32));
    json_t *all = json_pack("{si so}", "format_version", TG_CHECKPOINT_VERSION, "files", files);
    char *path = tg_text("%s/manifest.json", checkpoint);
    tg_status status =
        path ? tg_file_create(path, tg_write_json, failed ? NULL : all) : TG_ERROR_MEMORY;
    free(path);
    json_decref(all);
    return status;
}

static tg_status parse(json_t *all, tg_manifest *manifest) {
    tg_status status = tg_check_version(all, "format_version", TG_CHECKPOINT_VERSION);
    if (status != TG_OK) return status;
    json_t *files = json_object_get(all, "files");
    size_t count = json_array_size(files);
    if (count <= TG_FIRST_PART) return tg_raise(TG_ERROR_FORMAT, "it lists no part");
    manifest->sums = tg_zeroed(count, sizeof *manifest->sums);
    if (!manifest->sums) return TG_ERROR_MEMORY;
    for (size_t i = 0; i < count; i++) {
        const char *name;
        json_int_t bytes, sum;
        if (json_unpack(json_array_get(files, i), "{ss sI sI}", "name", &name, "bytes", &bytes,
                        "crc32", &sum) != 0 ||
            strcmp(name, name_of(i).text) != 0)
            return tg_raise(TG_ERROR_FORMAT, "it does not describe %s", name_of(i).text);
        manifest->sums[manifest->file_count++] = (tg_file_sum){bytes, sum};
    }
    return TG_OK;
}

/* Checked before a file is opened, since opening a pipe or a device might never return. Only a file
 * that is missing or not regular counts as damage: any other error of the system says nothing about
 * the checkpoint. */
static tg_status check_regular(const char *path, struct stat *file) {
    if (stat(path, file) != 0)
        return errno == ENOENT || errno == ENOTDIR
                   ? tg_raise(TG_ERROR_FORMAT, "%s is missing", path)
                   : tg_raise_errno("read", path);
    if (S_ISREG(file->st_mode)) return TG_OK;
    return tg_raise(TG_ERROR_FORMAT, "%s is not a regular file", path);
}

tg_status tg_read_manifest(const char *checkpoint, tg_manifest *manifest) {
    *manifest = (tg_manifest){0};
    tg_scope scope = tg_scope_begin();
    char *path = tg_text("%s/manifest.json", checkpoint);
    struct stat file;
    json_t *all = path && check_regular(path, &file) == TG_OK ? tg_load_json(path) : NULL;
    if (all) {
        tg_scope parsing = tg_scope_begin();
        parse(all, manifest);
        tg_scope_pass_in(parsing, path);
    }
    json_decref(all);
    free(path);
    return tg_scope_pass(scope);
}

/* Reads with fread, which reports a bad block on the disk as an error. Through a mapping it would
 * be a signal. */
static tg_status sum_file(FILE *stream, const char *path, tg_file_sum *sum) {
    enum { BLOCK = 1 << 20 };
    unsigned char *block = tg_zeroed(BLOCK, 1);
    tg_status status = block ? TG_OK : TG_ERROR_MEMORY;
    for (size_t size; block && (size = fread(block, 1, BLOCK, stream)) > 0;)
        tg_add_to_sum(sum, (tg_bytes){block, size});
    if (ferror(stream)) status = tg_raise_errno("read", path);
    free(block);
    return status;
}

static tg_status check_size(const char *path, int64_t bytes) {
    struct stat file;
    tg_status status = check_regular(path, &file);
    if (status != TG_OK) return status;
    if (file.st_size == bytes) return TG_OK;
    return tg_raise(TG_ERROR_FORMAT, "%s has %" PRId64 " bytes, not %" PRId64, path,
                    (int64_t)file.st_size, bytes);
}

FILE *tg_open_listed_file(const char *checkpoint, const tg_manifest *manifest, size_t file) {
    char *path = tg_checkpoint_file(checkpoint, file);
    bool is_there = path && check_size(path, manifest->sums[file].bytes) == TG_OK;
    FILE *stream = is_there ? fopen(path, "re") : NULL;
    if (is_there && !stream) tg_raise_errno("read", path);
    free(path);
    return stream;
}

tg_status tg_verify_file(FILE *stream, const char *checkpoint, const tg_manifest *manifest,
                         size_t file) {
    tg_file_sum found = {0}, written = manifest->sums[file];
    char *path = tg_checkpoint_file(checkpoint, file);
    tg_status status = path ? sum_file(stream, path, &found) : TG_ERROR_MEMORY;
    if (status == TG_OK && found.crc32 != written.crc32)
        status = tg_raise(TG_ERROR_FORMAT, "%s does not match its checksum", path);
    free(path);
    return status;
}
