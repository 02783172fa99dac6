/* Values whose rows come from the program's callback. Every rank can fill any row, so none is ever
 * sent, and each fills only those that its own tasks read. The graph lock is held. */
#ifndef TG_RUNTIME_API_ROWS_H
#define TG_RUNTIME_API_ROWS_H

#include "runtime/graph/capture.h"
#include "runtime/ir/plan.h"

/* Before a replay is submitted. */
tg_status tg_fill_rows_for(const tg_plan *plan, const tg_capture *capture);

/* Before the host reads these rows. Does nothing for any other stored value. */
tg_status tg_fill_rows(const tg_value *value, int64_t first, int64_t count);

#endif
