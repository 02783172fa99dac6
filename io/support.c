#include "io/support.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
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

tg_status tg_scope_pass(tg_scope scope) {
    tg_status status = tg_error();
    tg_scope_return(scope, NULL);
    return status;
}

tg_status tg_scope_pass_in(tg_scope scope, const char *context) {
    if (tg_error() == TG_OK) return tg_scope_pass(scope);
    char cause[1024];
    snprintf(cause, sizeof cause, "%s", tg_error_message());
    return tg_raise(tg_scope_end(scope), "%s: %s", context, cause);
}

tg_status tg_overlay_options(void *defaults, const void *options, const char *caller) {
    if (!options) return TG_OK;
    size_t ours = *(const size_t *)defaults, theirs = *(const size_t *)options;
    if (theirs < sizeof theirs || theirs > ours)
        return tg_raise(TG_ERROR_ARGUMENT,
                        "%s: the options give their size as %zu, not %zu; start from their "
                        "defaults function",
                        caller, theirs, ours);
    memcpy((char *)defaults + sizeof ours, (const char *)options + sizeof ours,
           theirs - sizeof ours);
    return TG_OK;
}
