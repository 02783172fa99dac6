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

typedef TG_ARRAY(tg_tensor *) tg_pending_list;

typedef struct tg_thread {
    tg_pending_list pending; /* updated tensors, which the next realize must compute */
    int64_t nodes_since_realize;
    tg_phase phase;
    const char *label;                  /* as tg_set_label stored it, or NULL */
    struct tg_preparation *preparation; /* between tg_plan_begin and tg_plan_end */
    struct tg_dry_run *dry_run;         /* within a job that tg_rehearse has called */
    uint64_t first_dry_node;            /* the `sequence` of the first node of that job */
    int64_t micro_batches;              /* of its last training step */

    tg_listener *listener;
    int no_grad_depth;
    bool cleans_up_at_exit;
} tg_thread;

tg_thread *tg_this_thread(void);

/* Whether the job that this thread is rehearsing has made the value. */
static inline bool tg_is_of_dry_run(const tg_value *value) {
    return value->node->sequence >= tg_this_thread()->first_dry_node &&
           (!value->stored || value->stored->entry);
}

/* Takes over a reference to the listener, which may be NULL, and releases the one before. */
void tg_set_listener(tg_listener *listener);

/* Shortens the thread's list of pending updates to its first `count`. */
void tg_drop_pending_after(size_t count);

/* Ends every scope of this thread, the outermost too, and forgets its step and pending updates. */
void tg_thread_reset(void);

#endif
