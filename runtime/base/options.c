/* Reading a caller's options struct. It starts with its own size, so that a program that was built
 * with an older release, whose struct is shorter, gets the defaults for the newer fields. */
#include <string.h>
#include <tilegrad/base.h>

tg_status tg_take_options(const char *caller, void *defaults, const void *given) {
    if (!caller || !defaults)
        return tg_raise(TG_ERROR_ARGUMENT, "take_options: needs a caller's name and the defaults");
    if (!given) return TG_OK;
    size_t known = *(const size_t *)defaults, size = *(const size_t *)given;
    if (size <= sizeof size || size > known)
        return tg_raise(TG_ERROR_ARGUMENT,
                        "%s: the options have size %zu where %zu is expected; start from their "
                        "defaults function, with headers no newer than the library",
                        caller, size, known);
    memcpy((size_t *)defaults + 1, (const size_t *)given + 1, size - sizeof size);
    return TG_OK;
}
