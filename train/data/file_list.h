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
    const char *name; /* the part of `path` below the folder that was given */
    tg_data_facts facts;
    tg_split split;
    const char *read_as;  /* for the log, such as "text" or "labels"; set once it is read */
    const char *left_out; /* the reason, to follow "left out, " in the log; NULL if it is used */
} tg_listed_file;

/* Zeroed, it is empty. */
typedef struct {
    tg_listed_file *files;
    size_t count;
} tg_file_list;

/* `folder` is NULL for a file that was given by itself. The entry lasts until the next is added.
 * NULL on an error. */
tg_listed_file *tg_file_list_add(tg_file_list *list, const char *folder, const char *name);

/* Drops the entries that were left out. It is for a folder that gives both the training and the
 * validation data, whose unused files the log should list only once. */
void tg_file_list_keep_used(tg_file_list *list);
void tg_file_list_free(tg_file_list *list);

/* Raises TG_ERROR_ARGUMENT: the run would train on all that it validates on. */
tg_status tg_refuse_same_data(const char *data, const char *validation);

#endif
