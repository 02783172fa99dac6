/* Redirecting the calls that one shared library makes, and no one else's. */
#ifndef TG_RUNTIME_PLATFORM_IMPORTS_H
#define TG_RUNTIME_PLATFORM_IMPORTS_H

#include <stddef.h>

typedef struct {
    const char *name;
    void (*replacement)(void);
} tg_import;

/* In each loaded library whose file name contains `library`, calls to these functions go to their
 * replacements from now on. No thread may be running its code. */
void tg_redirect_imports(const char *library, const tg_import *imports, size_t count);

#endif
