/* Automatic differentiation.
 *
 * A tape records each op of its thread that depends on a leaf: a trainable tensor, or one that the
 * tape watches. tg_backward goes through those ops in reverse and records the gradients' ops into
 * the same lazy graph, so it computes nothing and does not wait.
 *
 * A tape and its gradients serve only the thread that made it. Another thread may free the tape
 * while that one is idle, or after it has ended. */
#ifndef TILEGRAD_TAPE_H
#define TILEGRAD_TAPE_H

#include <tilegrad/tensor.h>

typedef struct tg_tape tg_tape;
typedef struct tg_gradients tg_gradients;

/* A tape for the caller to free, or NULL. It becomes the one that records in this thread. */
TG_API tg_tape *tg_tape_new(void);
TG_API void tg_tape_free(tg_tape *tape);

/* Forgets the recorded ops and makes this the tape that records. Tensors watched before the first
 * op stay watched; other values and gradients from before are now a TG_ERROR_TAPE_MISMATCH. */
TG_API void tg_tape_reset(tg_tape *tape);

/* Makes a float tensor a leaf of this tape, and returns it. */
TG_API tg_tensor *tg_tape_watch(tg_tape *tape, tg_tensor *tensor);

/* The watched tensors, in the order of watching. They belong to the tape. */
TG_API size_t tg_tape_watched_count(const tg_tape *tape);
TG_API tg_tensor *tg_tape_watched(const tg_tape *tape, size_t index);

/* A trainable float tensor is a leaf of every tape. Parameters are, unless frozen. */
TG_API tg_status tg_set_trainable(tg_tensor *tensor, bool trainable);
TG_API bool tg_is_trainable(const tg_tensor *tensor);

/* The same value as a tensor of the scope, through which no gradient flows. */
TG_API tg_tensor *tg_detach(tg_tensor *x);

/* No tape records the thread's ops between these calls. They nest. */
TG_API void tg_no_grad_begin(void);
TG_API void tg_no_grad_end(void);

/* The gradients of a one-element `loss`, or of sum(value * seed), with respect to the leaves. They
 * belong to the innermost scope; NULL on an error. The value is stored when it is next computed,
 * so it can be read after an optimizer step. */
TG_API tg_gradients *tg_backward(tg_tape *tape, tg_tensor *loss);
TG_API tg_gradients *tg_backward_seeded(tg_tape *tape, tg_tensor *value, tg_tensor *seed);

/* Whether the differentiated value depends on this leaf. An optimizer does not update the leaves on
 * which it does not. */
TG_API bool tg_has_gradient(const tg_gradients *gradients, const tg_tensor *leaf);

/* A leaf's gradient, in its shape and type; zeros if the value does not depend on it. It belongs to
 * the innermost scope. */
TG_API tg_tensor *tg_gradient(const tg_gradients *gradients, tg_tensor *leaf);

/* The value that was differentiated, which likewise belongs to the scope. */
TG_API tg_tensor *tg_gradients_source(const tg_gradients *gradients);

#endif
