/* The subcommands, which print their results. Each leaves any error in the scope for main.c to
 * report. All but report run between tg_init and tg_shutdown. */
#ifndef TG_CLI_COMMANDS_H
#define TG_CLI_COMMANDS_H

#include "cli/flags.h"

void tg_command_train(const tg_arguments *arguments);
void tg_command_eval(const tg_arguments *arguments);
void tg_command_export(const tg_arguments *arguments);
void tg_command_tokenize(const tg_arguments *arguments);
void tg_command_generate(const tg_arguments *arguments);
void tg_command_preview(const tg_arguments *arguments);
void tg_command_plan(const tg_arguments *arguments);
void tg_command_simulate(const tg_arguments *arguments);
void tg_command_report(const tg_arguments *arguments);
void tg_command_info(const tg_arguments *arguments);

/* Whether train has saved its state and left the rest of the run to another job. */
bool tg_command_stopped_early(void);

/* Makes a failed allocation within Jansson end the process with a message. Jansson cannot be
 * trusted after one: its builders silently leave a part out, and its parser may overrun a buffer.
 * Exiting loses no more than a kill does. */
void tg_exit_on_json_shortage(void);

#endif
