/* One data set, saved in the ways that people have it, gives one result. */
#include "tests/support/command.h"

static double loss_on(const char *folder) {
    char run[64];
    snprintf(run, sizeof run, "%s-run", folder);
    expect_success("train --model cnn --data %s --batch 16 --steps 3 --out %s", folder, run);
    return last_metric(run, "loss");
}

static toy_data toy;
static double clean_loss;

static int set_up(void **state) {
    if (enter_scratch_folder(state) != 0) return -1;
    toy = make_toy_data();
    write_toy_npy("clean", &toy);
    clean_loss = loss_on("clean");
    return 0;
}

static void write_idx(const char *folder, const char *name, buffer plain, bool packed) {
    write_in(folder, name, packed ? gzip_bytes(plain.data, plain.size) : plain);
}

static void idx_files_may_be_unpacked_or_renamed(void **state) {
    (void)state;
    const struct {
        const char *folder, *images, *labels;
        bool packed;
    } rows[] = {
        {"packed", "train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz", true},
        {"unpacked", "train-images-idx3-ubyte", "train-labels-idx1-ubyte", false},
        {"dotted", "train-images.idx3-ubyte", "train-labels.idx1-ubyte", false},
        {"unpacked-in-transit", "train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz", false},
        {"suffix-dropped", "train-images-idx3-ubyte", "train-labels-idx1-ubyte", true},
        {"prefixed", "emnist-digits-train-images-idx3-ubyte.gz", "Train_Labels.gz", true},
    };
    for (size_t i = 0; i < TG_LENGTH(rows); i++) {
        write_idx(rows[i].folder, rows[i].images, toy_idx_images(&toy, TOY_COUNT), rows[i].packed);
        write_idx(rows[i].folder, rows[i].labels, toy_idx_labels(&toy, TOY_COUNT), rows[i].packed);
        assert_close(loss_on(rows[i].folder), clean_loss, 0);
    }
}

static void a_folder_may_hold_copies_and_clutter(void **state) {
    (void)state;
    buffer images = toy_idx_images(&toy, TOY_COUNT);
    write_idx("mess", "train-images-idx3-ubyte.gz", images, true);
    write_idx("mess", "train-images.idx3-ubyte", images, false);
    write_in("mess", "._train-images-idx3-ubyte.gz", (buffer){"resource fork", 13});
    write_in("mess/train-labels-idx1-ubyte", "train-labels.idx1-ubyte",
             toy_idx_labels(&toy, TOY_COUNT));
    write_in("mess", "t10k-images-idx3-ubyte", toy_idx_images(&toy, 20));
    write_in("mess", "t10k-labels-idx1-ubyte", toy_idx_labels(&toy, 20));
    assert_close(loss_on("mess"), clean_loss, 0);
    assert_close(last_metric("mess-run", "val_samples"), 20, 0);
    expect_success("eval --model mess-run --data mess --json");
    assert_close(printed_number("samples"), 20, 0);
}

static void npy_files_may_have_any_type_and_layout(void **state) {
    (void)state;
    static double scaled[TOY_WIDTH][TOY_HEIGHT][TOY_COUNT];
    float column[TOY_COUNT];
    for (int i = 0; i < TOY_COUNT; i++) {
        column[i] = toy.labels[i];
        for (int y = 0; y < TOY_HEIGHT; y++)
            for (int x = 0; x < TOY_WIDTH; x++) scaled[x][y][i] = toy.pixels[i][y][x] / 255.0;
    }
    write_in("floats", "X.npy",
             npy_bytes(2, "{'descr': '<f8', 'fortran_order': True, 'shape': (50, 1, 6, 8)}", scaled,
                       sizeof scaled));
    write_npy("floats", "y.npy", "<f4", "(50, 1)", column, sizeof column);
    assert_close(loss_on("floats"), clean_loss, 1e-5);
}

static void colours_may_come_first_or_last(void **state) {
    (void)state;
    enum { COLOURS = 2, COUNT = TOY_COUNT / COLOURS };
    uint8_t last[COUNT][TOY_HEIGHT][TOY_WIDTH][COLOURS];
    for (int i = 0; i < TOY_COUNT; i++)
        for (int y = 0; y < TOY_HEIGHT; y++)
            for (int x = 0; x < TOY_WIDTH; x++)
                last[i / COLOURS][y][x][i % COLOURS] = toy.pixels[i][y][x];
    write_npy("first", "x.npy", "|u1", "(25, 2, 6, 8)", toy.pixels, sizeof toy.pixels);
    write_npy("last", "x.npy", "|u1", "(25, 6, 8, 2)", last, sizeof last);
    write_npy("first", "y.npy", "|u1", "(25,)", toy.labels, COUNT);
    write_npy("last", "y.npy", "|u1", "(25,)", toy.labels, COUNT);
    assert_close(loss_on("last"), loss_on("first"), 1e-5);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(idx_files_may_be_unpacked_or_renamed),
        cmocka_unit_test(a_folder_may_hold_copies_and_clutter),
        cmocka_unit_test(npy_files_may_have_any_type_and_layout),
        cmocka_unit_test(colours_may_come_first_or_last),
    };
    return cmocka_run_group_tests(tests, set_up, leave_scratch_folder);
}
