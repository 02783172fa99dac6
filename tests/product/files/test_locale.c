/* A program whose locale has a decimal comma gets the same text and files as any other. */
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/json.h"
#include "scheduler/report/document.h"
#include "tests/support/files.h"

/* localedef warns of all that these files leave out, so its status says nothing. */
static bool make_locale(void) {
    write_text("charmap", "<code_set_name> ASCII\n<escape_char> /\nCHARMAP\n"
                          "<U0000>..<U007F> /x00\nEND CHARMAP\n");
    write_text("source", "LC_NUMERIC\ndecimal_point \"<U002C>\"\nthousands_sep \"<U002E>\"\n"
                         "grouping 3\nEND LC_NUMERIC\n");
    char *folder = getcwd(NULL, 0);
    setenv("LOCPATH", folder, 1);
    free(folder);
    return system("localedef -c -f ./charmap -i ./source ./commas 2>/dev/null") != -1 &&
           setlocale(LC_NUMERIC, "commas");
}

static void note(buffer *all, const char *text) {
    assert_true(*text);
    append(all, text, strlen(text));
}

static void note_printing(buffer *all) {
    tg_tensor *x = FLOATS(TG_SHAPE(2), 1.5F, 1234.25F), *y = tg_mul_scalar(tg_softmax(x, 0), 0.5);
    note(all, tg_format(x, NULL));
    note(all, tg_format_tree(y));
    note(all, tg_format_dot(&y, 1));
    note(all, tg_info(TG_INFO_PLANNING));
    tg_dropout_layer(1.5);
    assert_raised(TG_ERROR_ARGUMENT, "1.5");
}

static void note_json(buffer *all) {
    write_text("in.json", "{\"eps\": 0.25}");
    json_t *file = tg_load_json("in.json");
    assert_true(json_real_value(json_object_get(file, "eps")) == 0.25);
    tg_save_json("out.json", file);
    note(all, (char *)read_file("out.json").data);
    json_decref(file);
}

/* The first call saves it, and the second must be able to go on from it exactly. */
static void use_checkpoint(void) {
    tg_checkpoint_options options = tg_checkpoint_defaults(NULL, NULL);
    tg_checkpoints *checkpoints = tg_checkpoints_open("checkpoints", &options);
    assert_int_equal(tg_checkpoints_load(checkpoints), TG_OK);
    assert_true(tg_checkpoints_is_exact(checkpoints));
    tg_checkpoints_save(checkpoints, tg_checkpoints_step(checkpoints) + 1, NULL);
    assert_int_equal(tg_checkpoints_close(checkpoints), TG_OK);
}

static void trace_a_task(void) {
    tg_trace_begin("trace.json");
    assert_true(tg_item(tg_sum(FLOATS(TG_SHAPE(2), 0.5F, 0.25F))) == 0.75);
    assert_int_equal(tg_trace_end(), TG_OK);
    json_t *report = tg_report_on("trace.json");
    assert_true(tg_number_at(report, "step_ms") > 0);
    json_decref(report);
}

static buffer use_library(const char *locale) {
    assert_non_null(setlocale(LC_NUMERIC, locale));
    tg_init_options options = tg_init_defaults();
    options.memory = 1 << 28;
    assert_int_equal(tg_init(&options), TG_OK);
    buffer all = {0};
    note(&all, tg_info(TG_INFO_GPUS));
    note_printing(&all);
    note_json(&all);
    use_checkpoint();
    trace_a_task();
    assert_int_equal(tg_error(), TG_OK);
    tg_shutdown();
    return all;
}

static void a_decimal_comma_changes_nothing(void **state) {
    (void)state;
    buffer with_commas = use_library("commas");
    char own[8];
    snprintf(own, sizeof own, "%.1f", 0.5);
    assert_string_equal(own, "0,5");
    assert_string_equal((char *)with_commas.data, (char *)use_library("C").data);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_decimal_comma_changes_nothing)};
    if (enter_scratch_folder(NULL) != 0) return 1;
    int status = make_locale() ? cmocka_run_group_tests(tests, NULL, NULL) : 77;
    if (status == 77) puts("localedef could not make a locale");
    return leave_scratch_folder(NULL) == 0 ? status : 1;
}
