/* Finding the files of a data set in its folder. */
#ifndef TG_TRAIN_DATA_FILES_H
#define TG_TRAIN_DATA_FILES_H

#include "io/array.h"

/* Which part of an IDX folder to use. A folder of .npy files has only one. */
typedef enum {
    TG_PART_TRAINING,
    TG_PART_HELD_OUT,   /* the test set, or if there is none, whatever the folder has */
    TG_PART_TEST_IF_ANY /* no files, and no error, if the folder has no test set */
} tg_data_part;

typedef struct {
    char *samples, *labels;
    tg_status (*parse)(tg_bytes, tg_array *);
    bool is_test_set;
} tg_data_files;

/* `name` is a folder or "fashion-mnist". Free the result after an error too. */
tg_status tg_find_data_files(const char *name, tg_data_part part, tg_data_files *files);
void tg_data_files_free(tg_data_files *files);

#endif
