/* Opening a checkpoint. The ranks divide its files among them to verify the checksums. */
#include "nn/checkpoint/reader.h"

#include <stdlib.h>
#include <tilegrad/ranks.h>
#include <tilegrad/rehearsal.h>

#include "io/support.h"

bool tg_is_checkpoint(const char *path) {
    return tg_folder_has(path, "state.json") &&
           (tg_folder_has(path, "manifest.json") || tg_folder_has(path, "part-00000.safetensors"));
}

static void map_files(tg_checkpoint_reader *self) {
    char *state = tg_checkpoint_file(self->path, TG_STATE_FILE);
    self->description = state ? tg_load_json(state) : NULL;
    if (self->description) self->parts = tg_part_reader_open(self->path, &self->manifest);
    free(state);
}

/* Every file is opened before the slow work of summing any, since a job that is still training may
 * remove the checkpoint meanwhile. A rehearsal reads no elements, and so sums none. */
tg_status tg_checkpoint_reader_open(const char *path, tg_checkpoint_reader *reader) {
    tg_scope scope = tg_scope_begin();
    *reader = (tg_checkpoint_reader){.path = tg_text("%s", path)};
    if (reader->path) tg_read_manifest(path, &reader->manifest);
    size_t count = tg_error() == TG_OK ? reader->manifest.file_count : 0;
    size_t first = (size_t)tg_this_rank(), stride = (size_t)tg_rank_count();
    FILE **streams = tg_zeroed(count, sizeof(FILE *));
    for (size_t file = first; streams && file < count && tg_error() == TG_OK; file += stride)
        streams[file] = tg_open_listed_file(path, &reader->manifest, file);
    if (tg_share_status(tg_error()) == TG_OK) map_files(reader);
    for (size_t file = 0; streams && file < count; file++) {
        if (!streams[file]) continue;
        if (tg_error() == TG_OK && !tg_is_rehearsing())
            tg_verify_file(streams[file], path, &reader->manifest, file);
        fclose(streams[file]);
    }
    free(streams);
    tg_share_status(tg_error());
    return tg_scope_pass(scope);
}

void tg_checkpoint_reader_close(tg_checkpoint_reader *reader) {
    tg_part_reader_close(reader->parts);
    json_decref(reader->description);
    free(reader->manifest.sums);
    free(reader->path);
    *reader = (tg_checkpoint_reader){0};
}

int64_t tg_checkpoint_reader_step(const tg_checkpoint_reader *reader) {
    return json_integer_value(json_object_get(reader->description, "step"));
}
