/* Every file that --data or --val leads to, and what became of it. */
#ifndef TG_TRAIN_DATA_FILE_LIST_H
#define TG_TRAIN_DATA_FILE_LIST_H

#include "io/data_format.h"

/* Which of a folder's splits to use. */
typedef enum {
    TG_PART_TRAINING,
    TG_PART_HELD_OUT,   /* the held-out split, or if there is none, whatever the folder has */
    TG_PART_TEST_IF_ANY /* no files, and no error, if the folder has no held-out split */
} tg_data_part;

typedef enum { TG_SPLIT_TRAINING, TG_SPLIT_VALIDATION, TG_SPLIT_TEST, TG_SPLITS } tg_split;

typedef struct {
    char *path;
    const char *name; /* the end of the path: all below the folder that was given */
    tg_data_facts facts;
    tg_split split;
    const char *read_as;  /* set once it is read */
    const char *left_out; /* why, as it follows "left out, "; NULL for a file that is used */
} tg_listed_file;

/* Zeroed, it is empty. */
typedef struct {
    tg_listed_file *files;
    size_t count;
} tg_file_list;

/* `folder` is NULL for a file that was given by itself. The entry lasts until the next is added.
 * NULL on an error. */
tg_listed_file *tg_file_list_add(tg_file_list *list, const char *folder, const char *name);

/* Forgets the files that were left out, where another list tells of them. */
void tg_file_list_keep_used(tg_file_list *list);
void tg_file_list_free(tg_file_list *list);

/* Raises TG_ERROR_ARGUMENT: the run would train on all that it validates on. */
tg_status tg_refuse_same_data(const char *data, const char *validation);

#endif
