/* Files divided into *parts*, which are what a rank takes on and what the cache keeps. A part is a
 * run of small files, or a stretch of a large one. The division depends only on the files' sizes,
 * so a job on any count of ranks can use the parts of another. */
#ifndef TG_TRAIN_DATA_TOKENIZING_DIVISION_H
#define TG_TRAIN_DATA_TOKENIZING_DIVISION_H

#include "train/data/file_list.h"

typedef struct {
    size_t first_file, past_file;
    int stretch, stretches; /* its place among the parts of one file; 0 of 1 for whole files */
    int64_t size;           /* of its share of the files as they are stored */
} tg_part;

typedef struct {
    const tg_listed_file *listed;
    uint64_t stamp; /* of its size, inode and times, which any write changes */
} tg_used_file;

typedef struct {
    tg_used_file *files;
    size_t file_count;
    tg_part *parts;
    size_t part_count;
    int64_t size;
    bool holds_records;
} tg_division;

/* Divides the files that the list uses. Free the result after an error too. */
tg_status tg_divide_files(const tg_file_list *list, tg_division *division);
void tg_division_free(tg_division *division);

static inline const char *tg_path_of_file(const tg_division *division, size_t file) {
    return division->files[file].listed->path;
}

/* An error if a file of the part has been written since it was divided. */
tg_status tg_check_part_unchanged(const tg_division *division, const tg_part *part);

/* Extends a checksum of 64 bits, which starts at 0. It is for short keys, and not for content. */
uint64_t tg_extend_key(uint64_t key, const void *data, size_t size);

#endif
