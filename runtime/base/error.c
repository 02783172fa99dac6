#include "runtime/base/error.h"

#include "runtime/base/c_locale.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Thread_local struct {
    tg_status status; /* the first error of the innermost scope */
    char message[TG_MESSAGE_SIZE];
    tg_status latest;
    /* What tg_error_message gives. It is a separate copy because a program reads it after the
     * error has been cleared, or after the error's scope has ended. */
    char shown[TG_MESSAGE_SIZE];
} errors;

void tg_show_error_message(const char *message) {
    snprintf(errors.shown, sizeof errors.shown, "%s", message);
}

tg_status tg_error(void) {
    if (errors.status != TG_OK) tg_show_error_message(errors.message);
    return errors.status;
}

const char *tg_error_message(void) {
    return errors.shown;
}

void tg_error_clear(void) {
    errors.status = TG_OK;
}

tg_status tg_raise(tg_status status, const char *format, ...) {
    if (status == TG_OK) return status;
    errors.latest = status;
    if (errors.status == TG_OK) {
        va_list arguments;
        va_start(arguments, format);
        locale_t callers = tg_use_c_locale();
        vsnprintf(errors.message, sizeof errors.message, format, arguments);
        uselocale(callers);
        va_end(arguments);
        errors.status = status;
    }
    tg_show_error_message(errors.message);
    return status;
}

tg_status tg_latest_error(void) {
    return errors.latest;
}

tg_status tg_raise_out_of_memory(void) {
    return tg_raise(TG_ERROR_MEMORY, "out of memory");
}

tg_error_view tg_view_current_error(void) {
    return (tg_error_view){errors.status, errors.status == TG_OK ? "" : errors.message};
}

tg_error_view tg_view_saved_error(tg_saved_error saved) {
    if (saved.status == TG_OK) return (tg_error_view){TG_OK, ""};
    return (tg_error_view){saved.status, saved.message ? saved.message : "out of memory"};
}

tg_saved_error tg_save_error(void) {
    tg_saved_error saved = {errors.status, errors.status == TG_OK ? NULL : strdup(errors.message)};
    errors.status = TG_OK;
    return saved;
}

void tg_restore_error(tg_saved_error saved) {
    errors.status = saved.status;
    if (saved.status != TG_OK)
        snprintf(errors.message, sizeof errors.message, "%s", tg_view_saved_error(saved).message);
    free(saved.message);
}
