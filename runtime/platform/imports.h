/* Redirecting the calls that one shared library makes, and no one else's. This changes what StarPU
 * does where it has no hook, and works on a site's own StarPU too, which we cannot patch.
 * docs/starpu.md lists the uses. The MPI module has a copy of this code, so it raises no error. */
#ifndef TG_RUNTIME_PLATFORM_IMPORTS_H
#define TG_RUNTIME_PLATFORM_IMPORTS_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    const char *name;
    void (*replacement)(void);
} tg_import;

/* In each loaded library whose file name contains `library`, calls to these functions go to their
 * replacements from now on. No thread may be running that library's code.
 *
 * Returns false, with the cause in `reason`, if no such library is loaded, if none of them imports
 * one of the functions, or if the system refuses the change. Only in the last case may some of the
 * calls have been redirected. */
__attribute__((warn_unused_result)) bool tg_redirect_imports(const char *library,
                                                             const tg_import *imports, size_t count,
                                                             char *reason, size_t size);

#endif
