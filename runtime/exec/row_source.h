/* Values whose rows come from the program's callback, as tg_from_rows makes them. Every rank can
 * fill any row, so none is ever sent, and each rank fills only those that its own tasks read. */
#ifndef TG_RUNTIME_EXEC_ROW_SOURCE_H
#define TG_RUNTIME_EXEC_ROW_SOURCE_H

#include "runtime/graph/capture.h"
#include "runtime/ir/plan.h"

#include <tilegrad/pieces.h>

/* Gives a new value its tiles, and a copy of the callback's context, but fills no row yet. Takes
 * the graph lock. False after raising an error. */
bool tg_store_row_source(tg_value *value, tg_row_filler fill, const void *context, size_t size);

/* The other two need the graph lock. */

/* Fills the rows that this rank's tasks of the plan will read, before they are submitted. */
tg_status tg_fill_rows_for(const tg_plan *plan, const tg_capture *capture);

/* Fills these rows, before the host reads them. Does nothing for a value without a callback. */
tg_status tg_fill_rows(const tg_value *value, int64_t first, int64_t count);

/* How tg_store_row_source cuts a value of this type. */
tg_tiling tg_tiling_of_rows(const tg_type *type);

#endif
