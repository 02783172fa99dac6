/* What each recording thread has for itself: its scopes, their errors, and its tape. */
#ifndef TG_RUNTIME_BASE_THREAD_H
#define TG_RUNTIME_BASE_THREAD_H

#include "runtime/base/array.h"

#include <tilegrad/base.h>

#define TG_MESSAGE_SIZE 1024

typedef enum { TG_PHASE_FORWARD, TG_PHASE_BACKWARD, TG_PHASE_OPTIMIZER } tg_phase;

typedef struct {
    uint64_t id;
    size_t first_owned;
    tg_status status;
    char *message;
} tg_scope_frame;

typedef struct {
    void *object;
    void (*release)(void *object);
} tg_owned;

/* How a tape hears of the thread's ops. */
typedef struct tg_listener {
    void (*recorded)(struct tg_listener *self, tg_tensor *const *inputs, tg_tensor *const *outputs);
    void (*assigned)(struct tg_listener *self, tg_tensor *target, tg_tensor *source);
    bool (*tracks)(struct tg_listener *self, tg_tensor *tensor);
    void (*release)(struct tg_listener *self);
} tg_listener;

typedef struct {
    tg_scope_frame outermost;
    TG_ARRAY(tg_scope_frame) scopes;
    uint64_t scopes_begun;
    TG_ARRAY(tg_owned) owned;
    char message[TG_MESSAGE_SIZE];
    tg_status latest_error;

    TG_ARRAY(tg_tensor *) pending; /* updates that the next realize must include */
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

/* Hands the object to the innermost scope. If that fails, releases it and raises an error. */
bool tg_scope_adopt(void *object, void (*release)(void *object));

bool tg_scope_is_innermost(tg_scope scope);

/* Ends every scope of this thread, the outermost too. */
void tg_thread_reset(void);

tg_status tg_raise_out_of_memory(void);

/* The status last raised, which a failing call returns even if its scope kept an earlier one. */
tg_status tg_latest_error(void);

/* Raises an error and gives an error tensor. */
#define TG_FAIL(...) (tg_raise(__VA_ARGS__), tg_error_tensor())

#endif
