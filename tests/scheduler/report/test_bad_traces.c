/* Files that are not traces, and traces that other tools have handled. */
#include "scheduler/report/report.h"
#include "tests/scheduler/report/handwritten_traces.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void write_chain(void) {
    begin_paper(1, 0);
    TASK("a \"}], \\", 0, 0, 1);
    TASK("b", 0, 1, 3, .after = "0");
    TASK("c", 0, 3, 7, .after = "1");
}

static void expect_refusal(const char *cause) {
    save_paper("bad.json");
    expect_failure(1, cause, "report bad.json");
}

static void expect_refusal_with(const char *object, const char *key, json_t *value,
                                const char *cause) {
    write_chain();
    json_object_set_new(value_in(paper(), object), key, value);
    expect_refusal(cause);
}

static void a_file_cut_anywhere_is_called_truncated(void **state) {
    (void)state;
    write_chain();
    save_paper("whole.json");
    buffer whole = read_file("whole.json");
    for (size_t size = 0; size < whole.size; size++) {
        write_file("cut.json", whole.data, size);
        tg_report(&(tg_report_options){.trace = "cut.json"}, stdout);
        assert_raised(TG_ERROR_FORMAT, size == 0 ? "empty" : "truncated");
    }
    buffer packed = gzip_bytes(whole.data, whole.size);
    write_file("cut.gz", packed.data, packed.size / 2);
    expect_failure(1, "truncated", "report cut.gz");
}

static void other_files_are_told_apart(void **state) {
    (void)state;
    const char *others[] = {
        "{\"schemaVersion\": 1, \"traceEvents\": [{\"cat\": \"task\", \"ph\": \"X\"}]}",
        "{\"traceEvents\": [], \"otherData\": {\"version\": \"other 1.0\"}}", "[{\"ph\": \"B\"}]",
        "{}", "step,loss\n1,2.3\n"};
    for (size_t o = 0; o < TG_LENGTH(others); o++) {
        write_text("other.json", others[o]);
        expect_failure(1, "not a trace from tilegrad", "report other.json");
    }
    write_file("wide.json", "\xFF\xFE{\0}\0", 6);
    expect_failure(1, "UTF-16", "report wide.json");
    expect_failure(1, "No such file", "report absent.json");
    expect_failure(1, "is not a run's folder", "report .");
    expect_refusal_with("otherData", "version", json_integer(2),
                        "version 2, and this tilegrad reads version 1");
}

static void faults_in_the_graph_are_named(void **state) {
    (void)state;
    expect_refusal_with("traceEvents.0.args", "after", json_pack("[i]", 2), "cycle");
    expect_refusal_with("traceEvents.1.args", "after_reuse", json_pack("[i]", 1), "cycle");
    expect_refusal_with("traceEvents.1.args", "after", json_pack("[i]", 9),
                        "task 9, which is not in the trace");
    expect_refusal_with("traceEvents.2.args", "id", json_integer(1), "two tasks have the id 1");
    expect_refusal_with("traceEvents.1", "tid", json_integer(1001), "\"tid\" must be");
    expect_refusal_with("traceEvents.1", "dur", json_integer(-1), "\"dur\" must be");
    expect_refusal_with("traceEvents.1", "ts", json_string("1"), "\"ts\" must be");
    expect_refusal_with("traceEvents.1.args", "kernel_list", json_integer(0),
                        "\"kernel_list\" must be");
    expect_refusal_with("otherData.workers.0", "device", json_integer(3), "\"device\" must be");
    begin_paper(1, 0);
    expect_refusal("no tasks");
    TASK("instant", 0, 0, 0);
    expect_refusal("no time passes");
}

static void assert_is_the_chain(const char *arguments) {
    json_t *report = run_for_json(arguments);
    assert_close(number_in(report, "critical_path_ms"), 7, 0);
    assert_string_equal(text_in(report, "critical_path.0.name"), "a \"}], \\");
}

static void a_trace_that_was_saved_again_reads_the_same(void **state) {
    (void)state;
    write_chain();
    json_t *events = value_in(paper(), "traceEvents");
    json_array_append(events, json_array_get(events, 0));
    json_array_remove(events, 0);
    json_t *reordered = json_pack("{sO s[i{}] sO}", "traceEvents", events, "extra", 1, "otherData",
                                  value_in(paper(), "otherData"));
    char *text = json_dumps(reordered, JSON_INDENT(4));
    buffer saved = {0};
    append(&saved, "\xEF\xBB\xBF", 3);
    for (const char *at = text; *at; at++)
        append(&saved, *at == '\n' ? "\r\n" : at, *at == '\n' ? 2 : 1);
    free(text);
    json_decref(reordered);
    write_file("saved.json", saved.data, saved.size);
    assert_is_the_chain("report saved.json");
    buffer packed = gzip_bytes(saved.data, saved.size);
    write_file("mes données.json.gz", packed.data, packed.size);
    assert_is_the_chain("report 'mes données.json.gz'");

    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(write(ends[1], packed.data, packed.size), packed.size);
    close(ends[1]);
    char arguments[32];
    snprintf(arguments, sizeof arguments, "report /dev/fd/%d", ends[0]);
    expect_failure(1, "give a file, not a pipe", arguments);
    close(ends[0]);
}

static void names_send_no_control_codes_to_a_terminal(void **state) {
    (void)state;
    begin_paper(2, 0);
    TASK("one\ntwo\x1b[2J", 0, 0, 1);
    save_paper("odd \xFF.json");
    expect_success("report 'odd \xFF.json'");
    assert_null(strchr((char *)command_output.data, '\x1b'));
    assert_contains((char *)command_output.data, "one two");
    assert_string_equal(text_in(run_for_json("report 'odd \xFF.json'"), "trace"),
                        "odd \xEF\xBF\xBD.json");
}

static void wrong_usage_is_refused(void **state) {
    (void)state;
    write_chain();
    save_paper("chain.json");
    expect_failure(2, "a trace is needed", "report");
    expect_failure(2, "not more", "report chain.json chain.json chain.json");
    expect_failure(2, "one trace", "report chain.json chain.json --html page.html");
    expect_failure(2, "would replace the input", "report chain.json --html ./chain.json");
    expect_failure(1, "No space left", "report chain.json --html /dev/full");
    assert_is_the_chain("report chain.json");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCOPED_TEST(a_file_cut_anywhere_is_called_truncated),
        cmocka_unit_test(other_files_are_told_apart),
        cmocka_unit_test(faults_in_the_graph_are_named),
        cmocka_unit_test(a_trace_that_was_saved_again_reads_the_same),
        cmocka_unit_test(names_send_no_control_codes_to_a_terminal),
        cmocka_unit_test(wrong_usage_is_refused),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
