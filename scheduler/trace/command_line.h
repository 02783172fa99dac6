/* The command line of the set-up (setup.h). Only tilegrad's own command notes its flags. Another
 * program is recorded by its name alone, since its arguments could hold a password. */
#ifndef TG_SCHEDULER_TRACE_COMMAND_LINE_H
#define TG_SCHEDULER_TRACE_COMMAND_LINE_H

/* Begins the line anew, as in "tilegrad train". */
void tg_note_command(const char *name);

/* `name` lacks its dashes, and `value` is NULL for a switch. */
void tg_note_flag(const char *name, const char *value);

#endif
