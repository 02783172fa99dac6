/* A user's op is a node whose attributes hold the whole definition. So nothing is registered, and
 * two uses share a plan exactly when their definitions agree. */
#ifndef TG_OPS_CUSTOM_CUSTOM_H
#define TG_OPS_CUSTOM_CUSTOM_H

#include "runtime/ir/op.h"

#include <tilegrad/custom.h>

typedef struct {
    char name[48];
    char axes[96]; /* without spaces */
    tg_tile_kernel cpu;
    tg_tile_kernel cuda;
    tg_gradient_rule gradient;
    void *data;
    double cost;
    double passes;
    tg_speed speeds[2]; /* by tg_device_kind */
    tg_work work;
    int8_t updates[TG_MAX_OUTPUTS]; /* an input's index, or -1 */
} tg_custom_attrs;

/* The names of one operand's dimensions. */
typedef struct {
    bool has_star;
    int length;
    const char *letters;
} tg_term;

/* Inputs come first, and then results. */
typedef struct {
    int input_count;
    int count;
    tg_term terms[TG_MAX_INPUTS + TG_MAX_OUTPUTS];
} tg_terms;

/* NULL, or what is wrong with the text. The terms point into it. */
const char *tg_parse_terms(const char *axes, tg_terms *terms);

/* The dimension that has this letter in an operand of this rank, or TG_WHOLE. */
int tg_term_dimension(const tg_term *term, int rank, char letter);

/* Whether some operand has an axis that may be cut and that this result lacks. */
bool tg_is_summed(const tg_terms *terms, int result);

/* Checks the inputs against the terms and works out the results' shapes, or raises an error. */
bool tg_infer_custom_shapes(const tg_custom_op *op, const tg_terms *terms, tg_tensor *const *inputs,
                            tg_type *results);

/* A call's operands are numbered as the terms are. */
static inline const tg_view *tg_operand_of(const tg_call *call, int k) {
    return k < call->input_count ? &call->inputs[k] : &call->outputs[k - call->input_count];
}

/* costs.c: checks what the op says of its cost and copies it, or raises an error. */
bool tg_take_custom_costs(const tg_custom_op *op, tg_custom_attrs *attrs);
void tg_state_custom_costs(const tg_signature *node, tg_rule *rule);
void tg_account_for_custom(const tg_call *call, tg_device_kind kind, tg_account *account);

/* Whether this result updates an input whose memory it did not get. If so, makes `copy` the call of
 * the copying op that starts it off. */
bool tg_needs_copy_to_update(const tg_call *call, int result, tg_call *copy);

bool tg_run_custom_on_cpu(const tg_call *call);
bool tg_run_custom_on_gpu(const tg_call *call);
void tg_custom_gradient(const tg_gradient_context *context, tg_tensor **gradients);

#endif
