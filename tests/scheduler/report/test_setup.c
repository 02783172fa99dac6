/* Traces and results record what made them, and nothing that names a user or a host. */
#include "tests/scheduler/report/handwritten_traces.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SMALL "--data synthetic --steps 2 --cpus 2 --gpus 0 "

static void assert_json(json_t *found, const char *expected) {
    char *text = json_dumps(found, JSON_ENCODE_ANY | JSON_COMPACT);
    assert_string_equal(text, expected);
    free(text);
}

static void a_trace_a_report_and_a_plan_have_one_setup(void **state) {
    (void)state;
    setenv("STARPU_SCHED_BETA", "0.1", 1);
    setenv("STARPU_SCHED", "eager", 1);
    const char *flags = SMALL "--sched dmdas --seed=7 --no-fus --split 3 --memory 1G";
    expect_success("train %s --out one --trace one.json", flags);
    json_t *setup = json_incref(value_in(run_for_json("report one.json"), "setup"));
    assert_json(value_in(setup, "command"),
                "[\"tilegrad\",\"train\",\"--data=synthetic\",\"--steps=2\",\"--cpus=2\","
                "\"--gpus=0\",\"--sched=dmdas\",\"--seed=7\",\"--no-fusion\",\"--split=3\","
                "\"--memory=1G\"]");
    assert_json(value_in(setup, "options"),
                "{\"scheduler\":\"dmdas\",\"ranks\":1,\"cpus\":2,\"gpus\":0,\"split\":3,"
                "\"fusion\":false,\"tf32\":false,\"free_placement\":false,\"planned_moves\":false,"
                "\"micro_batch\":0,\"memory\":1073741824,\"gpu_memory\":0}");
    assert_json(value_in(setup, "seed"), "7");
    assert_string_equal(text_in(setup, "variables.STARPU_SCHED_BETA"), "0.1");
    assert_null(json_object_get(value_in(setup, "variables"), "STARPU_SCHED"));
    assert_json(value_in(setup, "ignored_variables"), "[\"STARPU_SCHED\"]");

    char *command = tg_text("plan %s", flags);
    json_array_set_new(value_in(setup, "command"), 1, json_string("plan"));
    assert_true(json_equal(setup, value_in(run_for_json(command), "setup")));
    free(command);
    json_decref(setup);
    unsetenv("STARPU_SCHED_BETA");
    unsetenv("STARPU_SCHED");
}

static void nothing_private_is_recorded(void **state) {
    (void)state;
    const char *variables[][2] = {{"HF_TOKEN", "private"},
                                  {"TILEGRAD_CACHE", "private"},
                                  {"STARPU_HOSTNAME", "private"},
                                  {"USER", "private"},
                                  {"STARPU_HOME", "/scratch/private"},
                                  {"STARPU_SITE_PATHS", "here:/home/a private/b:/private/models"},
                                  {"STARPU_ROOT", "/home/private/starpu/"}};
    for (size_t v = 0; v < TG_LENGTH(variables); v++) setenv(variables[v][0], variables[v][1], 1);
    toy_data toy = make_toy_data();
    write_toy_npy("private/toy", &toy);
    char *data = realpath("private/toy", NULL);
    expect_success("train --data '%s' --steps 2 --batch 8 --gpus 0 --out private/run "
                   "--trace private/trace.json",
                   data);
    free(data);
    for (size_t v = 0; v < TG_LENGTH(variables); v++) unsetenv(variables[v][0]);
    const char *trace = (const char *)read_file("private/trace.json").data;
    assert_null(strstr(trace, "private"));
    assert_contains(trace, "\"--data=.../toy\"");
    assert_contains(trace, "\"STARPU_SITE_PATHS\":\"here:.../models\"");
    assert_contains(trace, "\"STARPU_ROOT\":\".../starpu\"");
}

static void a_comparison_lists_only_what_differs(void **state) {
    (void)state;
    expect_success("train " SMALL "--batch 8 --out a --trace a.json");
    setenv("STARPU_SCHED_BETA", "0.1", 1);
    expect_success("train --batch=16 --no-fusion --seed 0 " SMALL "--out b --trace b.json");
    unsetenv("STARPU_SCHED_BETA");
    assert_json(value_in(run_for_json("report a.json b.json"), "settings"),
                "[{\"name\":\"fusion\",\"before\":true,\"after\":false},"
                "{\"name\":\"--batch\",\"before\":\"8\",\"after\":\"16\"},"
                "{\"name\":\"STARPU_SCHED_BETA\",\"before\":null,\"after\":\"0.1\"}]");
}

static void a_program_is_recorded_with_its_options_and_seed(void **state) {
    (void)state;
    tg_init_options options = tg_init_defaults();
    options.gpus = 0;
    options.micro_batch = 5;
    assert_int_equal(tg_init(&options), TG_OK);
    tg_seed(UINT64_MAX);
    assert_int_equal(tg_trace_begin("own.json"), TG_OK);
    assert_int_equal(tg_trace_end(), TG_OK);
    json_t *trace = json_load_file("own.json", JSON_REJECT_DUPLICATES, NULL);
    json_t *setup = value_in(trace, "otherData.setup");
    assert_json(value_in(setup, "command"), "[\"test_report_setup\"]");
    assert_json(value_in(setup, "options.micro_batch"), "5");
    assert_string_equal(text_in(setup, "seed"), "18446744073709551615");
    assert_string_equal(text_in(setup, "models.cpu"), tg_info(TG_INFO_CPU));
    assert_close(number_in(setup, "options.cpus"), (double)tg_count(TG_COUNT_CPU_WORKERS), 0);
    json_decref(trace);
    tg_shutdown();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_trace_a_report_and_a_plan_have_one_setup),
        cmocka_unit_test(nothing_private_is_recorded),
        cmocka_unit_test(a_comparison_lists_only_what_differs),
        cmocka_unit_test(a_program_is_recorded_with_its_options_and_seed),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
