/* Choosing the files of a corpus. Each file is used, refused, or left out for a stated reason. */
#ifndef TG_TRAIN_DATA_CORPUS_FILES_H
#define TG_TRAIN_DATA_CORPUS_FILES_H

#include "train/data/file_list.h"

/* Lists the files at `name`, a file or a folder, and marks those that `part` does not use. The
 * training part leaves out the files of `validation`, which may be NULL, and any copies of them.
 * The files that remain are all text, all records or all tokens. Free the list after an error too.
 */
tg_status tg_choose_corpus_files(const char *name, tg_data_part part, const char *validation,
                                 tg_file_list *list);

/* Each source leaves out only its own folder's held-out files. This refuses those of another. */
tg_status tg_check_disjoint(const tg_file_list *training, const tg_file_list *validation);

#endif
