/* manifest.json: the format's version, and the size and checksum of each other file. */
#ifndef TG_NN_CHECKPOINT_MANIFEST_H
#define TG_NN_CHECKPOINT_MANIFEST_H

#include "io/file.h"

enum { TG_CHECKPOINT_VERSION = 1 };

/* A file's size and checksum. Zeroed, it is that of an empty file. */
typedef struct {
    int64_t bytes;
    int64_t crc32;
} tg_file_sum;

void tg_add_to_sum(tg_file_sum *sum, tg_bytes bytes);

/* File 0 is the state, and file 1 + R the part of rank R. */
typedef struct {
    size_t file_count;
    tg_file_sum *sums;
} tg_manifest;

enum { TG_STATE_FILE, TG_FIRST_PART };

/* The path of file number `file` in a checkpoint. The caller frees it. */
char *tg_checkpoint_file(const char *checkpoint, size_t file);

tg_status tg_write_manifest(const char *checkpoint, const tg_manifest *manifest);

/* The caller frees `sums`. A manifest of a later format is TG_ERROR_STATE, so that its checkpoint
 * is not taken for damaged. */
tg_status tg_read_manifest(const char *checkpoint, tg_manifest *manifest);

/* Opens a file that the manifest lists; NULL on an error. One that is missing or of another size
 * counts as damage, which is TG_ERROR_FORMAT. */
FILE *tg_open_listed_file(const char *checkpoint, const tg_manifest *manifest, size_t file);

/* Reads all of such a stream, and raises an error unless it is as it was written. */
tg_status tg_verify_file(FILE *stream, const char *checkpoint, const tg_manifest *manifest,
                         size_t file);

#endif
