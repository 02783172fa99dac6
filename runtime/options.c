#include "runtime/options.h"

#include <string.h>
#include <tilegrad/base.h>

bool tg_take_options(const char *name, void *defaults, const void *given) {
    if (!given) return true;
    size_t known = *(const size_t *)defaults;
    size_t size = *(const size_t *)given;
    if (size <= sizeof size || size > known) {
        tg_raise(TG_ERROR_ARGUMENT,
                 "%s: the options have size %zu where %zu is expected; start from their defaults "
                 "function, with this release's headers",
                 name, size, known);
        return false;
    }
    memcpy(defaults, given, size);
    return true;
}
