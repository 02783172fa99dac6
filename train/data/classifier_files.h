/* Finding a classifier's samples and labels in a folder: x.npy and y.npy, or IDX files. */
#ifndef TG_TRAIN_DATA_CLASSIFIER_FILES_H
#define TG_TRAIN_DATA_CLASSIFIER_FILES_H

#include "io/array.h"
#include "train/data/file_list.h"

typedef struct {
    char *samples, *labels;
    tg_status (*parse)(tg_bytes, tg_array *);
    bool is_test_set;
} tg_data_files;

/* `name` is a folder or "fashion-mnist". The paths stay NULL if an optional part is absent. Free
 * the result after an error too. */
tg_status tg_find_data_files(const char *name, tg_data_part part, tg_data_files *files);
void tg_data_files_free(tg_data_files *files);

/* Lists every entry of the folder in which `files` were found, for the log. An entry that looks
 * like data and that nothing would read is an error, unless it is the subfolder `validation`, which
 * may be NULL. */
tg_status tg_list_data_files(const char *name, const tg_data_files *files, const char *validation,
                             tg_file_list *list);

#endif
