/* What each thread keeps while it records ops: the updates that it has not submitted yet, the
 * phase and label that its new nodes get, its tape, and the plan that it may be preparing. */
#ifndef TG_RUNTIME_GRAPH_THREAD_H
#define TG_RUNTIME_GRAPH_THREAD_H

#include "runtime/base/scope.h"
#include "runtime/graph/tensor.h"

/* How a tape hears of the thread's ops. The runtime lies below autodiff/, and cannot name it. */
typedef struct tg_listener {
    void (*recorded)(struct tg_listener *self, tg_tensor *const *inputs, tg_tensor *const *outputs);
    void (*assigned)(struct tg_listener *self, tg_tensor *target, tg_tensor *source);
    bool (*tracks)(struct tg_listener *self, tg_tensor *tensor);
    void (*release)(struct tg_listener *self);
} tg_listener;

typedef struct tg_thread {
    TG_ARRAY(tg_tensor *) pending; /* updated tensors, which the next realize must compute */
    int64_t nodes_since_realize;
    tg_phase phase;
    const char *label;                  /* as tg_set_label stored it, or NULL */
    struct tg_preparation *preparation; /* between tg_plan_begin and tg_plan_end */

    tg_listener *listener;
    int no_grad_depth;
    bool cleans_up_at_exit;
} tg_thread;

tg_thread *tg_this_thread(void);

/* Takes over a reference to the listener, which may be NULL, and releases the one before. */
void tg_set_listener(tg_listener *listener);

/* Shortens the thread's list of pending updates to its first `count`. */
void tg_drop_pending_after(size_t count);

/* Ends every scope of this thread, the outermost too, and forgets its step and pending updates. */
void tg_thread_reset(void);

#endif
