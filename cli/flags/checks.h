/* The rules that involve several flags. */
#ifndef TG_CLI_FLAGS_CHECKS_H
#define TG_CLI_FLAGS_CHECKS_H

#include "cli/flags/table.h"

/* What has been parsed so far. The lists are by the rows of the table. */
typedef struct {
    tg_command_id command;
    tg_arguments arguments;
    bool given[TG_MOST_FLAGS];        /* on the command line or by --config */
    const char *typed[TG_MOST_FLAGS]; /* the last value on the command line; "" for a switch */
} tg_flag_parser;

/* Checks the flags against each other, and fills in the defaults that depend on other flags or on
 * the run that is resumed. */
void tg_reconcile_flags(tg_flag_parser *parser);

#endif
