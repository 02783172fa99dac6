/* Allocation, text and time for io/, nn/ and train/, which may not include the runtime's own
 * helpers. */
#include "io/support.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

void *tg_zeroed(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size ? size : 1);
    if (!memory) tg_raise(TG_ERROR_MEMORY, "no memory for %zu items of %zu bytes", count, size);
    return memory;
}

char *tg_text(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text;
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length >= 0) return text;
    tg_raise(TG_ERROR_MEMORY, "no memory for a name");
    return NULL;
}

double tg_seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

tg_status tg_scope_pass_in(tg_scope scope, const char *context) {
    if (tg_error() == TG_OK) return tg_scope_pass(scope);
    char cause[1024];
    snprintf(cause, sizeof cause, "%s", tg_error_message());
    return tg_raise(tg_scope_end(scope), "%s: %s", context, cause);
}
