/* Files that change while they are read, and files that a saver must leave alone. */
#include <unistd.h>

#include "io/mapping.h"
#include "io/tensor_formats.h"
#include "tests/support/files.h"

enum { ELEMENTS = 1 << 14 };

static void save_weights(const char *path) {
    tg_dict *weights = tg_dict_new();
    tg_dict_add(weights, "a", tg_ones(TG_SHAPE(ELEMENTS), TG_F32));
    tg_dict_add(weights, "b", tg_ones(TG_SHAPE(ELEMENTS), TG_F32));
    tg_save_safetensors(path, weights);
    tg_dict_free(weights);
}

static tg_status truncate_and_read(void *sum, const char *name, const tg_array *array) {
    (void)name;
    assert_int_equal(truncate("weights", 0), 0);
    *(double *)sum += tg_array_element(array, array->count - 1);
    return TG_OK;
}

static void weights_that_are_cut_short_while_read_are_an_error(void **state) {
    (void)state;
    save_weights("weights");
    double sum = 0;
    assert_int_equal(tg_visit_safetensors("weights", truncate_and_read, &sum), TG_ERROR_IO);
    assert_raised(TG_ERROR_IO, "weights was changed");
    assert_close(sum, 0, 0);
}

static void a_new_link_or_a_rename_leaves_the_content_alone(void **state) {
    (void)state;
    write_text("first", "one");
    write_text("second", "two");
    tg_bytes file;
    assert_int_equal(tg_file_map("first", &file), TG_OK);
    assert_int_equal(link("first", "linked"), 0);
    assert_false(tg_file_has_changed(file, TG_WATCH_PATH));
    assert_int_equal(rename("second", "first"), 0);
    assert_false(tg_file_has_changed(file, TG_WATCH_CONTENT));
    tg_file_check(file, TG_WATCH_PATH);
    assert_raised(TG_ERROR_IO, "first was replaced");
    tg_file_unmap(&file);
}

static void the_library_replaces_only_files_of_their_own_kind(void **state) {
    (void)state;
    write_text("book.txt", "Call me a corpus.");
    tg_tensor *one = tg_ones(TG_SHAPE(1), TG_F32);
    tg_trace_begin("book.txt");
    assert_raised(TG_ERROR_IO, "book.txt exists and is not a trace");
    tg_save_npy("book.txt", one);
    assert_raised(TG_ERROR_IO, "book.txt exists and is no .npy file");
    save_weights("book.txt");
    assert_raised(TG_ERROR_IO, "book.txt exists and is no .safetensors file");
    assert_string_equal((char *)read_file("book.txt").data, "Call me a corpus.");
    for (int i = 0; i < 2; i++) {
        assert_int_equal(tg_save_npy("array", one), TG_OK);
        save_weights("tensors");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCOPED_TEST(weights_that_are_cut_short_while_read_are_an_error),
        SCOPED_TEST(a_new_link_or_a_rename_leaves_the_content_alone),
        SCOPED_TEST(the_library_replaces_only_files_of_their_own_kind),
    };
    return cmocka_run_group_tests(tests, start_in_scratch_folder, stop_in_scratch_folder);
}
