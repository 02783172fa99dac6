#include "runtime/base/c_locale.h"

#include <errno.h>
#include <pthread.h>

static locale_t c_locale;

static void make_c_locale(void) {
    int callers_errno = errno;
    c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    errno = callers_errno;
}

locale_t tg_use_c_locale(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_c_locale);
    return uselocale(c_locale);
}
