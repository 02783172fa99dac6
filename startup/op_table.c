/* The list of all ops. One line here registers an op, whose folder defines the descriptor
 * tg_op_NAME. */
#include "startup/op_table.h"

#define OPS(X)                                                                                     \
    X(elementwise)                                                                                 \
    X(copy)                                                                                        \
    X(iota)                                                                                        \
    X(reshape)                                                                                     \
    X(permute)                                                                                     \
    X(expand)                                                                                      \
    X(slice)                                                                                       \
    X(concat)                                                                                      \
    X(sum)                                                                                         \
    X(max)                                                                                         \
    X(min)                                                                                         \
    X(cumulative_sum)                                                                              \
    X(matmul)                                                                                      \
    X(conv2d)                                                                                      \
    X(conv2d_input_gradient)                                                                       \
    X(conv2d_weight_gradient)                                                                      \
    X(max_pool2d)                                                                                  \
    X(max_pool2d_gradient)                                                                         \
    X(average_pool2d)                                                                              \
    X(average_pool2d_gradient)                                                                     \
    X(map_elements)                                                                                \
    X(cross_entropy)                                                                               \
    X(cross_entropy_gradient)                                                                      \
    X(embedding)                                                                                   \
    X(embedding_gradient)                                                                          \
    X(gather)                                                                                      \
    X(scatter_add)                                                                                 \
    X(layer_norm)                                                                                  \
    X(layer_norm_gradient)                                                                         \
    X(rms_norm)                                                                                    \
    X(rms_norm_gradient)                                                                           \
    X(softmax)                                                                                     \
    X(softmax_gradient)                                                                            \
    X(log_softmax)                                                                                 \
    X(log_softmax_gradient)                                                                        \
    X(linear_cross_entropy)                                                                        \
    X(attention)                                                                                   \
    X(attention_gradient)                                                                          \
    X(rotary)                                                                                      \
    X(assign_slice)                                                                                \
    X(sgd)                                                                                         \
    X(count_step)                                                                                  \
    X(adam)                                                                                        \
    X(random)                                                                                      \
    X(permutation)

#define DECLARE(name) extern const tg_op tg_op_##name;
OPS(DECLARE)

#define ADDRESS(name) &tg_op_##name,
const tg_op *const tg_op_table[] = {OPS(ADDRESS)};
const size_t tg_op_table_size = TG_COUNT_OF(tg_op_table);
