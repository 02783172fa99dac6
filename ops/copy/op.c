/* The descriptor of `copy`. No public function records it: the planner inserts it. */
#include "runtime/ir/op.h"
#include "ops/copy/copy.h"

static void axes(const tg_signature *node, tg_rule *rule) {
    tg_rule_name_axes(rule, node, "*->*");
}

const tg_op tg_op_copy = {
    .name = "copy",
    .axes = axes,
    .cpu = TG_CPU_KERNELS(copy),
    .cuda = TG_CUDA_KERNEL(copy),
};
