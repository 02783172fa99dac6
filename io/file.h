/* Files and folders: mapping a file to read it, and writing one so that it appears whole or not at
 * all, even after a power cut. Such a file is written under a partial name, PATH.RANDOM.part, and
 * renamed once it is on the disk. */
#ifndef TG_IO_FILE_H
#define TG_IO_FILE_H

#include <stdio.h>
#include <tilegrad/base.h>

typedef struct {
    const unsigned char *data;
    size_t size;
} tg_bytes;

/* Maps a regular file, so that only the pages in use cost time or memory. An empty file is an
 * error, since no format allows one. mapping.h tells whether it has changed since. */
tg_status tg_file_map(const char *path, tg_bytes *bytes);
void tg_file_unmap(tg_bytes *bytes);

/* The same for a file that is open, and may have no name any more. Errors speak of `path`. */
tg_status tg_file_map_open(int descriptor, const char *path, tg_bytes *bytes);

/* Frees the memory that caches a part of a mapped file in this process. The part can still be read,
 * from the disk. */
void tg_file_forget(tg_bytes part);

/* A clone made without Git LFS has a few lines of text in the place of each large file. */
bool tg_is_lfs_pointer(tg_bytes bytes);
tg_status tg_check_not_lfs_pointer(tg_bytes bytes);

bool tg_has_extension(const char *path, const char *extension); /* in any case */
bool tg_file_exists(const char *path);
bool tg_is_folder(const char *path);

/* Whether the folder has an entry of this name. A broken link counts, so that the attempt to read
 * it gives an error that names it. */
bool tg_folder_has(const char *folder, const char *name);

/* Makes a folder and any missing ones above it, and syncs them to the disk. It may exist
 * already. */
tg_status tg_make_folders(const char *path);

/* A new name, or a rename, survives a power cut only once its folder is on the disk. */
tg_status tg_sync_folder(const char *folder);

/* Removes a file, or a folder with all that it holds. */
tg_status tg_remove_tree(const char *path);

/* The name under which `path` is written until it is whole. The caller frees it. */
char *tg_partial_name(const char *path, uint64_t suffix);
bool tg_is_partial_name(const char *name);

/* Removes what killed writers have left under such names. No writer may be at work there. */
tg_status tg_remove_partials(const char *folder);

/* Raises TG_ERROR_IO as "cannot VERB PATH: " and errno's text. */
tg_status tg_raise_errno(const char *verb, const char *path);

/* Writes a file's content. It need not check for write errors, since its caller checks the
 * stream. */
typedef tg_status (*tg_file_writer)(FILE *stream, const void *content);
tg_status tg_write_bytes(FILE *stream, const void *bytes); /* the writer of a tg_bytes */

/* Has `write` fill a new file, and waits until that is on the disk. */
tg_status tg_file_create(const char *path, tg_file_writer write, const void *content);

/* Keeps a save from overwriting a file of another format. An existing file may be replaced only if
 * it is empty, its name ends in `extension`, or it has `mark` at `offset`. All ranks call this. */
tg_status tg_check_replaceable(const char *path, const char *extension, size_t offset,
                               const char *mark);

/* Creates the file under its partial name, and then renames it to `path`. All ranks call this, and
 * only rank 0 writes. */
tg_status tg_file_replace(const char *path, tg_file_writer write, const void *content);

#endif
