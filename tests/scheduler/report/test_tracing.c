/* Traces of real runs. */
#include "scheduler/trace/dependencies.h"
#include "scheduler/trace/json_file.h"
#include "tests/scheduler/report/handwritten_traces.h"
#include "tools/hooks/kernel_hooks.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* A nanosecond, which is what times are rounded to. */
#define ROUNDING_US 1.001e-3

static json_t *load_events(const char *path, const char *category) {
    json_error_t error;
    json_t *trace = json_load_file(path, JSON_REJECT_DUPLICATES, &error);
    if (!trace) fail_msg("%s, line %d: %s", path, error.line, error.text);
    json_t *found = json_array();
    size_t index;
    json_t *event;
    json_array_foreach(value_in(trace, "traceEvents"), index, event) {
        const char *own = json_string_value(json_object_get(event, "cat"));
        if (own && strcmp(own, category) == 0) json_array_append(found, event);
    }
    json_decref(trace);
    return found;
}

static void assert_waited_for(json_t *tasks, json_t *task, const char *key, int *count) {
    size_t index;
    json_t *id;
    json_array_foreach(json_object_get(value_in(task, "args"), key), index, id) {
        json_t *earlier =
            json_array_get(tasks, (size_t)(json_number_value(id) - number_in(tasks, "0.args.id")));
        assert_true(number_in(earlier, "ts") + number_in(earlier, "dur") <=
                    number_in(task, "args.ready") + ROUNDING_US);
        ++*count;
    }
}

static void every_policy_gives_times_that_respect_the_dependencies(void **state) {
    (void)state;
    const char *policies[] = {"tilegrad", "eager", "lws", "dmdas"};
    for (size_t p = 0; p < TG_LENGTH(policies); p++) {
        expect_success("train --data synthetic --steps 7 --trace-steps 3:7 --split 3 --no-fusion "
                       "--cpus 2 --gpus 0 "
                       "--sched %s --out %s --trace trace.json",
                       policies[p], policies[p]);
        json_t *tasks = load_events("trace.json", "task");
        int for_data = 0;
        int for_reuse = 0;
        size_t index;
        json_t *task;
        json_array_foreach(tasks, index, task) {
            assert_true(number_in(task, "args.submit") <= number_in(task, "args.ready"));
            assert_true(number_in(task, "args.ready") <= number_in(task, "ts"));
            assert_string_equal(text_in(task, "args.device"), "cpu");
            assert_waited_for(tasks, task, "after", &for_data);
            assert_waited_for(tasks, task, "after_reuse", &for_reuse);
        }
        assert_true(for_data > 0 && for_reuse > 0);
        json_decref(tasks);

        json_t *report = run_for_json("report trace.json");
        assert_times_add_up(report);
        assert_string_equal(text_in(report, "scheduler"), policies[p]);
        assert_string_equal(text_in(report, "hardware"), "real");
        assert_true(number_in(report, "lower_bound_ms") <= number_in(report, "step_ms"));
        assert_true(number_in(named_in(report, "program", "submit"), "ms") > 0);
        /* Three times the parameters: the weights and Adam's two moments. */
        assert_true(number_in(report, "memory.0.peak_bytes") > 3 * 4 * 784 * 128);
    }
}

static void a_real_run_traces_its_allocations(void **state) {
    (void)state;
    expect_success("train --data synthetic --steps 1 --cpus 2 --gpus 0 --out allocating "
                   "--trace trace.json");
    json_t *calls = load_events("trace.json", "allocation");
    double bytes = 0;
    size_t index;
    json_t *call;
    json_array_foreach(calls, index, call) {
        assert_string_equal(text_in(call, "args.memory"), "host");
        if (strcmp(text_in(call, "name"), "allocate") == 0) bytes += number_in(call, "args.bytes");
    }
    json_decref(calls);
    /* The first step makes Adam's two moments. */
    assert_true(bytes > 2 * 4 * 784 * 128);
}

static void start(int cpus) {
    tg_init_options options = tg_init_defaults();
    options.cpus = cpus;
    options.gpus = 0;
    options.fusion = false;
    assert_int_equal(tg_init(&options), TG_OK);
}

static int stop(void **state) {
    (void)state;
    tg_shutdown();
    kernel_hooks.before_kernel = NULL;
    return 0;
}

static bool has_task(json_t *tasks, const char *module, const char *phase, double flops) {
    size_t index;
    json_t *task;
    json_array_foreach(tasks, index, task) {
        if (strcmp(text_in(task, "args.module"), module) == 0 &&
            strcmp(text_in(task, "args.phase"), phase) == 0 &&
            (flops == 0 || number_in(task, "args.flops") == flops))
            return true;
    }
    return false;
}

static void gradients_and_updates_inherit_the_modules_name(void **state) {
    (void)state;
    start(1);
    tg_module *inner = tg_sequential((tg_module *[]){tg_linear_layer(3, 5, NULL)}, 1);
    tg_module *model = tg_sequential_begin();
    tg_module_add_child(model, "odd \"\n\\\xFF", inner);
    model = tg_module_end(model);
    tg_optimizer *optimizer = tg_sgd(model, 0.1);
    tg_tape *tape = tg_tape_new();
    assert_int_equal(tg_trace_begin("modules.json"), TG_OK);
    tg_tensor *output = tg_forward(model, tg_ones(TG_SHAPE(7, 3), TG_F32));
    assert_null(tg_set_label("loss"));
    tg_tensor *loss = tg_sum(output);
    assert_string_equal(tg_set_label(NULL), "loss");
    tg_optimizer_step(optimizer, tg_backward(tape, loss));
    assert_int_equal(tg_trace_end(), TG_OK);
    assert_int_equal(tg_error(), TG_OK);

    json_t *tasks = load_events("modules.json", "task");
    const char *module = "odd \"\n\\\xEF\xBF\xBD.0";
    assert_true(has_task(tasks, module, "forward", 2 * 7 * 3 * 5));
    assert_true(has_task(tasks, module, "backward", 2 * 7 * 3 * 5));
    assert_true(has_task(tasks, module, "optimizer", 0));
    assert_true(has_task(tasks, "loss", "forward", 0));
    json_decref(tasks);
    tg_tape_free(tape);
    tg_optimizer_free(optimizer);
    tg_module_free(model);
}

static void dawdle_in_second_kernel(const char *op_name) {
    (void)op_name;
    static atomic_int kernels;
    if (++kernels == 2) usleep(1000 * 1000);
}

static void a_slow_task_that_all_wait_for_is_named(void **state) {
    (void)state;
    kernel_hooks.before_kernel = dawdle_in_second_kernel;
    start(2);
    tg_trace_begin("serial.json");
    tg_tensor *slow = tg_tanh(tg_ones(TG_SHAPE(4), TG_F32));
    tg_realize_all((tg_tensor *[]){tg_exp(slow), tg_square(slow)}, 2);
    assert_int_equal(tg_trace_end(), TG_OK);
    json_t *report = run_for_json("report serial.json");
    assert_string_equal(text_in(report, "losses.0.kind"), "serial");
    assert_string_equal(text_in(report, "losses.0.task"), "tanh");
}

static void misuse_and_failed_writes_are_errors(void **state) {
    (void)state;
    assert_int_equal(tg_trace_begin("early.json"), TG_ERROR_STATE);
    assert_raised(TG_ERROR_STATE, "tg_init");
    start(1);
    tg_trace_begin("absent/trace.json");
    assert_raised(TG_ERROR_IO, "No such file");
    tg_trace_begin("/dev/full");
    assert_raised(TG_ERROR_IO, "No space left");
    assert_int_equal(tg_trace_begin("first.json"), TG_OK);
    tg_trace_begin("second.json");
    assert_raised(TG_ERROR_STATE, "first.json");
}

static void a_run_that_fails_leaves_its_trace(void **state) {
    (void)state;
    expect_failure(1, "not finite",
                   "train --data synthetic --optimizer sgd --lr 1e30 --steps 50 --out failed "
                   "--trace failed.json");
    assert_times_add_up(run_for_json("report failed.json"));
}

static void the_file_is_valid_while_the_run_goes_on(void **state) {
    (void)state;
    start(2);
    tg_trace_begin("growing.json");
    for (size_t step = 0; step < 400; step++) {
        if (step % 57 == 0) {
            json_t *tasks = load_events("growing.json", "task");
            assert_int_equal(json_array_size(tasks), 2 * step);
            json_decref(tasks);
        }
        tg_realize(tg_exp(tg_ones(TG_SHAPE(4), TG_F32)));
        tg_wait_all();
    }
}

/* Writes a trace without a pause, so that a kill is far likelier to land within a write than it is
 * in a real run. */
static _Noreturn void write_at_length(const char *path) {
    tg_trace_file file;
    tg_text_buffer text = {0};
    tg_put(&text, "{\"traceEvents\":[{}");
    if (tg_trace_file_open(&file, path, &text) != 0) _exit(1);
    text.length = 0;
    for (int64_t item = 0; item < 1000000; item++) {
        tg_put_integer(&text,
                       ",\n{\"cat\":\"task\",\"name\":\"one of a great many events that fill the "
                       "file\",\"id\":",
                       item);
        tg_put(&text, "}");
        tg_trace_file_add(&file, &text);
    }
    _exit(0);
}

static void a_writer_that_is_killed_leaves_a_valid_file(void **state) {
    (void)state;
    int valid = 0;
    for (int attempt = 0; attempt < 12; attempt++) {
        unlink("killed.json");
        pid_t child = fork();
        if (child == 0) write_at_length("killed.json");
        assert_true(child > 0);
        struct stat status;
        while (stat("killed.json", &status) != 0 || status.st_size < 200000 * (attempt + 1))
            usleep(50);
        kill(child, SIGKILL);
        waitpid(child, NULL, 0);
        json_error_t error;
        json_t *trace = json_load_file("killed.json", 0, &error);
        /* While the writer moves the closing brackets, the file has them twice. That is the only
         * invalid state that a kill may leave. */
        if (!trace) assert_int_equal(json_error_code(&error), json_error_end_of_input_expected);
        valid += trace != NULL;
        json_decref(trace);
    }
    assert_true(valid > 6);
}

static void assert_found(tg_access_history *history, int64_t number, int mode,
                         const char *expected) {
    static const char buffer_address = 0;
    tg_plan_task task = {.access_count = 1, .accesses = &(tg_plan_access){0, mode}};
    assert_true(tg_access_history_add(history, number, &task, (const void *[]){&buffer_address}));
    char found[64] = "";
    for (size_t d = 0; d < history->found.count; d++)
        snprintf(found + strlen(found), sizeof found - strlen(found), "%c%d",
                 history->found.items[d].is_reuse ? 'r' : 'd', (int)history->found.items[d].task);
    assert_string_equal(found, expected);
}

static void only_a_plain_write_depends_by_reuse(void **state) {
    (void)state;
    tg_access_history history = {0};
    assert_found(&history, 0, TG_WRITE, "");
    assert_found(&history, 1, TG_READ, "d0");
    assert_found(&history, 2, TG_READ, "d0");
    assert_found(&history, 3, TG_READ | TG_WRITE, "d0d1d2");
    assert_found(&history, 4, TG_READ, "d3");
    assert_found(&history, 5, TG_WRITE, "r3r4");
    assert_found(&history, 6, TG_READ, "d5");
    assert_found(&history, 7, TG_READ, "d5");
    history.horizon = 7;
    assert_found(&history, 8, TG_WRITE, "r7");
    tg_access_history_free(&history);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_writer_that_is_killed_leaves_a_valid_file),
        cmocka_unit_test(only_a_plain_write_depends_by_reuse),
        cmocka_unit_test(every_policy_gives_times_that_respect_the_dependencies),
        cmocka_unit_test(a_real_run_traces_its_allocations),
        cmocka_unit_test(a_run_that_fails_leaves_its_trace),
        cmocka_unit_test_teardown(gradients_and_updates_inherit_the_modules_name, stop),
        cmocka_unit_test_teardown(a_slow_task_that_all_wait_for_is_named, stop),
        cmocka_unit_test_teardown(misuse_and_failed_writes_are_errors, stop),
        cmocka_unit_test_teardown(the_file_is_valid_while_the_run_goes_on, stop),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
