/* Telling the planner what tensors are for, and which axis counts the samples.
 *
 * Modules, optimizers, layers and losses declare all this by themselves, so most programs need
 * nothing here. A declaration holds for the ops that read the tensor from then on, whatever is
 * assigned to it. It can change a plan, and so results by rounding, but never what is computed. */
#ifndef TILEGRAD_ROLES_H
#define TILEGRAD_ROLES_H

#include <tilegrad/tensor.h>

typedef enum {
    TG_ROLE_NONE = 0,           /* data, temporaries, and state that no optimizer keeps */
    TG_ROLE_FROZEN = 1,         /* a weight that is not being trained */
    TG_ROLE_PARAMETER = 2,      /* a weight that is */
    TG_ROLE_OPTIMIZER_STATE = 3 /* such as Adam's moments */
} tg_role;

/* A tensor becomes a parameter when it is made trainable, as a module's are, and frozen when that
 * is taken back. tg_sgd_update and tg_adam_update declare the parameter and the state that they are
 * given. Call this for others, such as a base model's plain tensors or the state of an update of
 * your own. It does not change whether the tensor is trainable. */
TG_API tg_status tg_set_role(tg_tensor *tensor, tg_role role);

/* TG_ROLE_NONE for NULL. */
TG_API tg_role tg_role_of(const tg_tensor *tensor);

/* Declares that this axis of x counts samples, and returns x, or an error tensor. A negative axis
 * counts from the end. The planner follows the axis through the ops, so one tensor is enough. It is
 * the axis that data parallelism and micro-batches cut, and that the option `micro_batch` counts.
 *
 * Without this call, the batch is the first axis of what is given to tg_linear, tg_conv2d,
 * tg_embedding, a loss, or tg_matmul with a weight on the right, unless a weight has that axis too.
 * So call it if the samples are along another axis, as in [time, batch, width], or if the step has
 * none of those ops. Of several unrelated batches in one step, the planner cuts the largest. */
TG_API tg_tensor *tg_set_batch_axis(tg_tensor *x, int axis);

#endif
