/* The groups of the suite test_core, which tests the library through its API. Each group is one
 * file, in the folder of tests/ that mirrors its subject, and ends with one of these macros. */
#ifndef TG_TESTS_SUPPORT_CORE_GROUPS_H
#define TG_TESTS_SUPPORT_CORE_GROUPS_H

#include "tests/support/checks.h"

#define GROUP_WITH(id, list, ...)                                                                  \
    const test_group id##_group = {#id, list, COUNT(list), __VA_ARGS__}
#define GROUP(id, list) GROUP_WITH(id, list, .runs_once = false)
#define GROUP_RUN_ONCE(id, list) GROUP_WITH(id, list, .runs_once = true)

extern const test_group tensors_group, types_group, gradients_group, numerics_group, layers_group,
    misuse_group, scopes_group, laziness_group, training_group, tape_group, random_group,
    distributions_group, schedulers_group, threads_group, lifecycle_group, attention_group,
    projections_group, memory_group, printing_group, plans_group, custom_group,
    frozen_weights_group, convert_group, packing_group;

#endif
