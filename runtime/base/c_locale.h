/* The library's text is the same whatever locale the calling program has set. */
#ifndef TG_RUNTIME_BASE_C_LOCALE_H
#define TG_RUNTIME_BASE_C_LOCALE_H

#include <locale.h>

/* Puts this thread in the C locale, and returns what to give uselocale afterwards. Keeps errno. */
locale_t tg_use_c_locale(void);

#endif
