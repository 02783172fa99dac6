/* The calling thread's error. A failing call raises one with tg_raise, and the first one raised
 * stays until it is cleared or its scope ends. Raising allocates nothing, so it works when memory
 * has run out. The public part of this is in tilegrad/base.h. */
#ifndef TG_RUNTIME_BASE_ERROR_H
#define TG_RUNTIME_BASE_ERROR_H

#include <tilegrad/base.h>

#define TG_MESSAGE_SIZE 1024

/* Returns TG_ERROR_MEMORY. */
tg_status tg_raise_out_of_memory(void);

/* The status last raised, which a failing call returns even if its scope kept an earlier one. */
tg_status tg_latest_error(void);

/* An error of an outer scope, which is set aside while an inner scope has the thread's own. */
typedef struct {
    tg_status status;
    char *message; /* on the heap; NULL with no error, or if there was no memory for a copy */
} tg_saved_error;

/* Returns the thread's error, and leaves the thread without one. */
tg_saved_error tg_save_error(void);

/* Drops the thread's error for a saved one, whose message it frees. tg_error_message goes on
 * giving the text that it gave before. */
void tg_restore_error(tg_saved_error saved);

/* The status of an error and its text, which holds until the thread next raises an error, or
 * begins or ends a scope. */
typedef struct {
    tg_status status;
    const char *message;
} tg_error_view;

tg_error_view tg_view_saved_error(tg_saved_error saved);

/* Unlike tg_error, this does not change what tg_error_message gives. */
tg_error_view tg_view_current_error(void);

/* Sets what tg_error_message gives, without raising anything. */
void tg_show_error_message(const char *message);

#endif
