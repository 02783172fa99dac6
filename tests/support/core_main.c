/* test_core [GROUP [TEST]] runs all the tests of the core, or those named. */
#include "tests/support/core_groups.h"

#include <stdlib.h>
#include <string.h>

static const test_group *const groups[] = {
    &tensors_group,   &types_group,          &gradients_group,  &numerics_group, &layers_group,
    &misuse_group,    &scopes_group,         &laziness_group,   &training_group, &tape_group,
    &random_group,    &distributions_group,  &schedulers_group, &threads_group,  &lifecycle_group,
    &attention_group, &projections_group,    &memory_group,     &printing_group, &plans_group,
    &custom_group,    &frozen_weights_group, &convert_group,    &packing_group};

int main(int argc, char **argv) {
    if (argc > 2) cmocka_set_test_filter(argv[2]);
    int found = 0, failed = 0, skipped = 0;
    for (size_t i = 0; i < COUNT(groups); i++) {
        if (argc > 1 && strcmp(argv[1], groups[i]->name) != 0) continue;
        int status = run_group(groups[i]);
        found++;
        failed += status == EXIT_FAILURE;
        skipped += status == EXIT_SKIPPED;
    }
    if (!found) print_error("no group is named %s\n", argv[1]);
    if (failed || !found) return EXIT_FAILURE;
    return skipped == found ? EXIT_SKIPPED : EXIT_SUCCESS;
}
