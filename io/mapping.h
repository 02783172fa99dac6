/* Noticing that a file has changed under a mapping of tg_file_map. Ask after reading: a writer
 * moves the file's times before it changes a byte, so if they have not moved, what was read is the
 * original content. */
#ifndef TG_IO_MAPPING_H
#define TG_IO_MAPPING_H

#include "io/file.h"

typedef enum {
    TG_WATCH_CONTENT, /* for a file that is read once, and may be renamed over without harm */
    TG_WATCH_PATH     /* for a run's data, which the next job must find there again */
} tg_file_watch;

/* `part` is any range of a mapping; for other memory the answer is always "unchanged". The second
 * raises TG_ERROR_IO, saying what happened to the file. */
bool tg_file_has_changed(tg_bytes part, tg_file_watch watch);
tg_status tg_file_check(tg_bytes part, tg_file_watch watch);

/* tg_scope_pass_in for a scope that has read a file. If the file has changed meanwhile, that is the
 * error, and not whatever the parser has made of it. */
tg_status tg_scope_pass_reading(tg_scope scope, tg_bytes file, const char *path);

#endif
