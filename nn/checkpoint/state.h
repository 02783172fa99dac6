/* A checkpoint's state is the tensors and generators that tg_checkpoint_options names. Its
 * description, which is saved as state.json, has everything about them except the tensors'
 * elements. */
#ifndef TG_NN_CHECKPOINT_STATE_H
#define TG_NN_CHECKPOINT_STATE_H

#include <tilegrad/checkpoint.h>
#include <tilegrad/model.h>

#include "io/json.h"
#include "nn/checkpoint/parts.h"

/* All its tensors, as "model.NAME", "optimizer.NAME" and "tensors.NAME", with the widest types
 * first, which keeps each aligned in a part. The caller frees the dict. NULL on an error. */
tg_dict *tg_state_tensors(const tg_checkpoint_options *state);

/* As tg_snapshot_take, of the tensors in their order. */
tg_snapshot *tg_snapshot_of_dict(const tg_dict *tensors);

/* The description of the state. `snapshot` must have been taken of `tensors`. The caller frees the
 * result; NULL on an error. */
json_t *tg_describe_state(const tg_checkpoint_options *state, const tg_dict *tensors,
                          const tg_snapshot *snapshot, int64_t step, const char *note);

/* The tensors that `description` lists, or NULL. Names, shapes or types other than the state's are
 * TG_ERROR_SHAPE. The caller frees the dict. */
tg_dict *tg_read_state(const tg_checkpoint_options *state, const json_t *description,
                       const tg_part_reader *parts);

/* Loads only the module's tensors, without the optimizer's. It reads one at a time, so memory peaks
 * near one copy of the module. After an error, some of them may have changed. `sink` may be NULL.
 * A checkpoint that `is_partial` has left out some weights, which then stay as they are. */
tg_status tg_read_module_state(tg_module *module, const json_t *description,
                               const tg_part_reader *parts, bool is_partial,
                               const tg_weight_sink *sink);

/* Whether the checkpoint holds the module's tensor of this name. */
bool tg_state_has_weight(const json_t *description, const char *name);

/* Assigns the tensors from tg_read_state to the state, and sets its generators, unless
 * `description` is NULL. */
tg_status tg_set_state(const tg_checkpoint_options *state, const json_t *description,
                       const tg_dict *tensors);

#endif
