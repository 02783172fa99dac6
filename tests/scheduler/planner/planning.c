#include "tests/scheduler/planner/planning.h"

#include "ops/insertable.h"
#include "runtime/api/realize.h"

static const tg_planner_options *current_options;
static tg_plan *latest_plan;

tg_planner_options default_options(const tg_machine *machine) {
    return (tg_planner_options){.machine = machine, .insertable = &tg_insertable, .fusion = true};
}

static tg_plan *plan_afresh(const tg_graph *graph) {
    tg_plan_unref(latest_plan);
    return latest_plan = tg_make_plan(graph, current_options);
}

tg_prepared_plan *end_plan(const tg_planner_options *options, tg_tensor *const *results,
                           size_t count) {
    current_options = options;
    tg_set_plan_source(plan_afresh);
    tg_prepared_plan *prepared = tg_plan_end(results, count);
    tg_set_plan_source(NULL);
    tg_plan_unref(latest_plan);
    latest_plan = NULL;
    if (!prepared) fail_msg("no plan: %s", tg_error_message());
    return prepared;
}

tg_prepared_plan *plan_step(const training_step *step, const tg_planner_options *options) {
    tg_scope scope = tg_scope_begin();
    bool reads_tokens = step->model->language != NULL;
    tg_tensor *samples = tg_zeros(step->samples, reads_tokens ? TG_I32 : TG_F32);
    tg_tensor *labels =
        tg_zeros(reads_tokens ? step->samples : TG_SHAPE(step->samples.dims[0]), TG_I32);
    tg_tape *tape = tg_tape_new();
    tg_optimizer *optimizer = tg_optimizer_new(step->model->module, &step->optimizer);

    tg_plan_begin();
    tg_tensor *loss = tg_model_loss(step->model, samples, labels);
    tg_optimizer_step(optimizer, tg_backward(tape, loss));
    tg_prepared_plan *prepared = end_plan(options, &loss, 1);

    tg_optimizer_free(optimizer);
    tg_tape_free(tape);
    assert_int_equal(tg_scope_end(scope), TG_OK);
    return prepared;
}

bool fits(const tg_plan *plan, const tg_machine *machine) {
    for (int d = 0; d < machine->device_count; d++)
        if (tg_demand_on(plan, machine, d) > machine->devices[d].memory) return false;
    return plan->offloaded_bytes <= machine->host_memory;
}

int64_t highest_peak(const tg_plan *plan) {
    int64_t peak = 0;
    for (int d = 0; d < plan->device_count; d++) peak = tg_max64(peak, plan->peak_bytes[d]);
    return peak;
}
