#include "runtime/base/c_locale.h"

#include <errno.h>
#include <pthread.h>

static struct {
    pthread_once_t once;
    locale_t locale;
} c = {.once = PTHREAD_ONCE_INIT};

static void make_c_locale(void) {
    int callers_errno = errno;
    c.locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    errno = callers_errno;
}

locale_t tg_use_c_locale(void) {
    pthread_once(&c.once, make_c_locale);
    return uselocale(c.locale);
}
