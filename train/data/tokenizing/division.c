#include "train/data/tokenizing/division.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "io/support.h"

/* There are enough parts to keep the most ranks busy, and for a killed job to lose little. Many
 * more would use up the mappings that Linux allows a process. */
enum { USUAL_PARTS = 256, SMALLEST_PART = 1 << 20 };

/* FNV-1a. */
uint64_t tg_extend_key(uint64_t key, const void *data, size_t size) {
    const uint64_t basis = 0xcbf29ce484222325, prime = 0x100000001b3;
    key ^= basis;
    for (size_t i = 0; i < size; i++) key = (key ^ ((const unsigned char *)data)[i]) * prime;
    return key ^ basis;
}

static tg_status read_stamp(const char *path, uint64_t *stamp) {
    struct stat file;
    if (stat(path, &file) != 0) return tg_raise_errno("read", path);
    int64_t facts[] = {file.st_size,         (int64_t)file.st_ino, file.st_mtim.tv_sec,
                       file.st_mtim.tv_nsec, file.st_ctim.tv_sec,  file.st_ctim.tv_nsec};
    *stamp = tg_extend_key(0, facts, sizeof facts);
    return TG_OK;
}

static tg_status list_used_files(const tg_file_list *list, tg_division *self) {
    self->files = tg_zeroed(list->count, sizeof *self->files);
    tg_status status = self->files ? TG_OK : TG_ERROR_MEMORY;
    for (size_t i = 0; status == TG_OK && i < list->count; i++) {
        if (list->files[i].left_out) continue;
        tg_used_file *file = &self->files[self->file_count++];
        file->listed = &list->files[i];
        self->size += file->listed->facts.size;
        self->holds_records = tg_holds_records(file->listed->facts.format);
        status = read_stamp(file->listed->path, &file->stamp);
    }
    return status;
}

/* Counts the parts, and also fills them in unless `parts` is NULL. */
static size_t list_parts(const tg_division *self, tg_part *parts) {
    int64_t most =
        self->size / USUAL_PARTS > SMALLEST_PART ? self->size / USUAL_PARTS : SMALLEST_PART;
    size_t count = 0;
    for (size_t first = 0, past; first < self->file_count; first = past) {
        int64_t size = self->files[first].listed->facts.size;
        for (past = first + 1;
             past < self->file_count && size + self->files[past].listed->facts.size <= most; past++)
            size += self->files[past].listed->facts.size;
        int stretches = size > most ? (int)((size + most - 1) / most) : 1;
        for (int stretch = 0; stretch < stretches; stretch++, count++)
            if (parts) parts[count] = (tg_part){first, past, stretch, stretches, size / stretches};
    }
    return count;
}

tg_status tg_divide_files(const tg_file_list *list, tg_division *division) {
    *division = (tg_division){0};
    tg_status status = list_used_files(list, division);
    if (status != TG_OK) return status;
    division->parts = tg_zeroed(list_parts(division, NULL), sizeof *division->parts);
    if (!division->parts) return TG_ERROR_MEMORY;
    division->part_count = list_parts(division, division->parts);
    return TG_OK;
}

void tg_division_free(tg_division *division) {
    free(division->files);
    free(division->parts);
}

tg_status tg_check_part_unchanged(const tg_division *division, const tg_part *part) {
    for (size_t file = part->first_file; file < part->past_file; file++) {
        uint64_t stamp = 0;
        tg_status status = read_stamp(tg_path_of_file(division, file), &stamp);
        if (status != TG_OK) return status;
        if (stamp != division->files[file].stamp)
            return tg_raise(TG_ERROR_IO, "%s was changed while it was being read",
                            tg_path_of_file(division, file));
    }
    return TG_OK;
}
