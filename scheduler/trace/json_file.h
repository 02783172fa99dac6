/* A JSON file that ends with a growing list, and stays valid while the list grows. */
#ifndef TG_SCHEDULER_TRACE_JSON_FILE_H
#define TG_SCHEDULER_TRACE_JSON_FILE_H

#include "scheduler/trace/text_buffer.h"

typedef struct {
    int descriptor;
    bool is_stream;    /* a pipe or a device, which is only valid once it is closed */
    bool is_forwarded; /* on ranks other than 0: the items stay unwritten until rank 0 takes them */
    int64_t written;
    int64_t ending_at;
    tg_text_buffer unwritten;
    int error; /* the errno of the first failure, after which nothing more is written */
} tg_trace_file;

/* `opening` is the text up to and including the list's first item. Both return 0 or an errno. */
int tg_trace_file_open(tg_trace_file *file, const char *path, const tg_text_buffer *opening);
int tg_trace_file_close(tg_trace_file *file);

/* Appends an item, which starts with its comma, and empties `item` for the next. */
void tg_trace_file_add(tg_trace_file *file, tg_text_buffer *item);
void tg_trace_file_flush(tg_trace_file *file);

#endif
