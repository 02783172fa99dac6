/* Protecting existing files from --trace, --html and --dot. */
#ifndef TG_CLI_OUTPUTS_H
#define TG_CLI_OUTPUTS_H

#include "cli/flags.h"

/* Refuses an output that would replace an input, a part of the run's folder or a file of another
 * kind. An output may be opened only hours later, so this is asked before any work. */
tg_status tg_check_outputs(const tg_arguments *arguments);

#endif
