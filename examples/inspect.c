/* Looking at work before it runs: its graph, and the plan that it becomes. */
#include <inttypes.h>
#include <tilegrad/tilegrad.h>

static void show_graph(tg_tensor *a, tg_tensor *b, tg_tensor *c) {
    tg_tensor *sum = tg_add(a, b);
    tg_tensor *results[] = {tg_mul(sum, c), tg_square(sum)};
    puts(tg_format_tree(results[0]));
    puts(tg_format_dot(results, 2));
    printf("tasks so far: %" PRId64 "\n", tg_count(TG_COUNT_TASKS_SUBMITTED));

    tg_realize_all(results, 2); /* together, so that a + b is computed once */
    tg_print(stdout, results[1]);
}

static void prepare_and_execute(tg_tensor *a, tg_tensor *b, tg_tensor *c) {
    tg_plan_begin();
    tg_tensor *y = tg_mul(tg_add(a, b), c);
    tg_prepared_plan *plan = tg_plan_end(&y, 1);
    puts(tg_format_plan(plan));

    for (int round = 0; round < 3; round++) {
        tg_plan_execute(plan);
        tg_print(stdout, y);
        tg_assign_add(c, c);
    }
    tg_plan_free(plan);
}

int main(void) {
    tg_scope scope = tg_scope_begin();
    tg_init(NULL);
    tg_tensor *a = tg_from_array((float[]){1, 2, 3, 4}, 4, TG_SHAPE(4), TG_F32);
    tg_tensor *b = tg_from_array((float[]){10, 20, 30, 40}, 4, TG_SHAPE(4), TG_F32);
    tg_tensor *c = tg_from_array((float[]){0.1F}, 1, TG_SHAPE(1), TG_F32);
    show_graph(a, b, c);
    prepare_and_execute(a, b, c);
    tg_status status = tg_scope_end(scope);
    if (status != TG_OK) fprintf(stderr, "%s\n", tg_error_message());
    tg_shutdown();
    return status != TG_OK;
}
