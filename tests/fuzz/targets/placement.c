/* An input is a placement or a trace, which a small plan is then made to follow. */
#include "ops/insertable.h"
#include "runtime/api/realize.h"
#include "runtime/platform/this_machine.h"
#include "scheduler/placement/follow.h"
#include "scheduler/planner/cache.h"
#include "tests/fuzz/target.h"

static tg_prepared_plan *small_plan(void) {
    static const float zeros[8 * 8];
    tg_tensor *x = tg_from_array(zeros, TG_LENGTH(zeros), TG_SHAPE(8, 8), TG_F32);
    tg_plan_begin();
    tg_tensor *sum = tg_sum(tg_matmul(tg_exp(x), tg_relu(x)));
    return tg_plan_end(&sum, 1);
}

/* Does what tg_init would, since restarting the workers for each input would be slow. */
static tg_status plan_with(const char *placement) {
    tg_planner_options options = {
        .machine = tg_this_machine(), .insertable = &tg_insertable, .split = 2};
    tg_plan_cache_stop();
    tg_placement_stop();
    tg_status status = tg_placement_start(placement, &options);
    tg_plan_cache_start(&options);
    tg_set_plan_source(placement ? tg_watched_plan : tg_cached_plan);
    return status;
}

/* A placement that is accepted must run to its end. */
static void run(tg_bytes input) {
    put_file("placement", input);
    tg_prepared_plan *plan = plan_with("placement") == TG_OK ? small_plan() : NULL;
    if (plan && tg_check_placement() == TG_OK) REQUIRE(tg_plan_execute(plan) == TG_OK);
    tg_wait_all();
    tg_plan_free(plan);
}

static void add_file_as_seed(const char *path) {
    tg_bytes file;
    REQUIRE(tg_file_map(path, &file) == TG_OK);
    add_seed(file);
    tg_file_unmap(&file);
}

static void start(void) {
    tg_init_options options = tg_init_defaults();
    options.cpus = 2;
    options.gpus = 0;
    options.scheduler = "pinned";
    REQUIRE(tg_init(&options) == TG_OK && plan_with(NULL) == TG_OK);
    tg_prepared_plan *plan = small_plan();
    REQUIRE(tg_plan_save_placement(plan, "saved") == TG_OK);
    tg_trace_begin("traced");
    tg_plan_execute(plan);
    REQUIRE(tg_trace_end() == TG_OK);
    tg_plan_free(plan);
    add_file_as_seed("saved");
    add_file_as_seed("traced");
}

const fuzz_target fuzz_placement = {"placement", start, run};
