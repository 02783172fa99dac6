/* Changing a machine's file after it is parsed and before it is read, as --set and --sweep do. */
#ifndef TG_SIMULATION_CHANGES_H
#define TG_SIMULATION_CHANGES_H

#include <jansson.h>
#include <tilegrad/base.h>

/* `change` is PATH=NUMBER, or PATH=none to remove a field. In the path, "gpus" is every model of
 * GPU and "gpus[1]" is one. Whether the field is known, and its number in range, is left to the
 * reader of the file. */
tg_status tg_change_machine_file(json_t *file, const char *change);

#endif
