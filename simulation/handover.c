/* tg_simulate for the ordinary command, which cannot simulate: it hands over to tilegrad-simulate,
 * its sibling in the same folder. That program is linked with simgrid/ in place of this file. */
#include "io/file.h"
#include "io/support.h"
#include "simulation/simulation.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void run_sibling(char *self, int argc, char **argv) {
    *strrchr(self, '/') = '\0';
    char *sibling = tg_text("%s/tilegrad-simulate", self);
    char **arguments = tg_zeroed((size_t)argc + 2, sizeof *arguments);
    if (sibling && arguments) {
        arguments[0] = sibling;
        memcpy(arguments + 1, argv, (size_t)argc * sizeof *argv);
        execv(sibling, arguments);
        if (errno == ENOENT)
            tg_raise(TG_ERROR_IO,
                     "%s is missing; it is built when SimGrid (Debian's libsimgrid-dev) is "
                     "installed, as by './run build'",
                     sibling);
        else
            tg_raise_errno("run", sibling);
    }
    free(arguments);
    free(sibling);
}

int tg_simulate(int argc, char **argv, int (*program)(void *context), void *context) {
    (void)program, (void)context;
    char *self = realpath("/proc/self/exe", NULL);
    if (self)
        run_sibling(self, argc, argv);
    else
        tg_raise_errno("find", "/proc/self/exe");
    free(self);
    return -1;
}
