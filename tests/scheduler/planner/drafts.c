#include "tests/scheduler/planner/drafts.h"

#include <stdio.h>
#include <string.h>

struct given given;

static tg_scope scope;
static tg_tape *tape;
static tg_prepared_plan *prepared;
static tg_draft *latest;

int begin_pass_test(void **state) {
    (void)state;
    scope = tg_scope_begin();
    tape = tg_tape_new();
    return 0;
}

int end_pass_test(void **state) {
    (void)state;
    tg_draft_free(latest);
    latest = NULL;
    tg_plan_free(prepared);
    prepared = NULL;
    tg_tape_free(tape);
    return tg_scope_end(scope) == TG_OK ? 0 : -1;
}

void use_machine(int gpus, int cores) {
    given.machine = made_up_machine(1, gpus, cores);
    given.options = default_options(&given.machine);
    given.strategy =
        (tg_strategy){.mesh_shape = {.workers = gpus > 0 ? gpus : cores, .tp_groups = 1},
                      .assumes_steady_tiling = true};
}

tg_tensor *matrix(int64_t rows, int64_t columns) {
    return tg_zeros(TG_SHAPE(rows, columns), TG_F32);
}

tg_tensor *weight(int64_t rows, int64_t columns) {
    return tg_tape_watch(tape, matrix(rows, columns));
}

const tg_gradients *differentiate(tg_tensor *y) {
    const tg_gradients *gradients = tg_backward(tape, tg_sum(y));
    for (size_t w = 0; w < tg_tape_watched_count(tape); w++)
        tg_realize(tg_gradient(gradients, tg_tape_watched(tape, w)));
    return gradients;
}

const tg_graph *end_graph(tg_tensor *result) {
    prepared = end_plan(&given.options, &result, result != NULL);
    return &prepared->steady.graph;
}

/* Its arenas have nowhere to jump to, so a test that runs out of memory crashes. */
tg_draft *empty_draft(void) {
    tg_draft_free(latest);
    latest = tg_draft_new(&given.options, given.strategy);
    assert_non_null(latest);
    return latest;
}

tg_draft *draft_after(tg_pass last) {
    tg_draft *draft = empty_draft();
    tg_load_graph(draft, &prepared->steady.graph);
    for (tg_pass pass = TG_PASS_REWRITE; pass <= last; pass++) tg_run_pass(draft, pass);
    return draft;
}

const char *ops_of(const tg_draft *draft) {
    static char text[1024];
    text[0] = '\0';
    for (const tg_draft_node *node = draft->nodes; node < draft->nodes + draft->node_count;
         node++) {
        char op[64];
        tg_describe_op(node->op, node->attrs, op, sizeof op);
        size_t length = strlen(text);
        if (!node->op->is_view)
            snprintf(text + length, sizeof text - length, "%s%s", length > 0 ? ", " : "", op);
    }
    return text;
}

void record_products(int count, int64_t size) {
    tg_tensor *h = matrix(size, size);
    tg_tensor *factor = matrix(size, size);
    tg_plan_begin();
    while (count-- > 0) h = tg_matmul(h, factor);
    end_graph(h);
}
