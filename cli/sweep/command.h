/* `tilegrad simulate --sweep`. */
#ifndef TG_CLI_SWEEP_COMMAND_H
#define TG_CLI_SWEEP_COMMAND_H

#include "cli/flags.h"

/* Needs no tg_init, and leaves any error in the scope. If a signal interrupts it, it gives the
 * results so far, and then ends the process by that signal. */
void tg_command_sweep(const tg_arguments *arguments);

#endif
