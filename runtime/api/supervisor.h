/* When the command simulates a user's program, that program starts and stops the workers as it
 * always does. A *supervisor* hears of both, so that it can apply the command's flags, and trace
 * all that runs in between. */
#ifndef TG_RUNTIME_API_SUPERVISOR_H
#define TG_RUNTIME_API_SUPERVISOR_H

#include <tilegrad/runtime.h>

typedef struct {
    /* tg_init calls the first with the program's options, which it may change, and the second once
     * the workers run. It fails if either does. */
    tg_status (*starting)(tg_init_options *options);
    tg_status (*started)(void);
    void (*stopping)(void);
    /* While this is set, tg_trace_begin and tg_trace_end do nothing, since there is only one trace.
     */
    bool owns_trace;
} tg_supervisor;

/* Zeros while there is none. */
extern tg_supervisor tg_current_supervisor;

#endif
