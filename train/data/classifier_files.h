/* Finding the files of a data set in its folder. */
#ifndef TG_TRAIN_DATA_CLASSIFIER_FILES_H
#define TG_TRAIN_DATA_CLASSIFIER_FILES_H

#include "io/array.h"
#include "train/data/file_list.h"

typedef struct {
    char *samples, *labels;
    tg_status (*parse)(tg_bytes, tg_array *);
    bool is_test_set;
} tg_data_files;

/* `name` is a folder or "fashion-mnist". Free the result after an error too. */
tg_status tg_find_data_files(const char *name, tg_data_part part, tg_data_files *files);
void tg_data_files_free(tg_data_files *files);

/* Lists all of the folder in which `files` were found. Samples that no part of it reads are an
 * error, but in a subfolder that is `validation`, which may be NULL. */
tg_status tg_list_data_files(const char *name, const tg_data_files *files, const char *validation,
                             tg_file_list *list);

#endif
