/* What the planner assumes of cards, given what their driver and the system say. */
#include "io/file.h"
#include "runtime/platform/gpu/rates.h"
#include "simulation/hardware.h"
#include "tests/support/files.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

#define GIB(count) ((int64_t)((count)*0x1p30))

static const tg_card a100 = {80, 108, 1.41e9, 1935e9, .pcie = {4, 16, ""}},
                     h100 = {90, 132, 1.98e9, 2 * 2619e6 * 5120 / 8, .pcie = {5, 16, ""}};

static void assert_within(double rate, double expected, double share) {
    assert_close(rate / expected, 1, share);
}

static void cards_agree_with_the_machine_files(void **state) {
    (void)state;
    static tg_hardware hardware;
    const char *const files[] = {"8xh100", "4xa100-pcie"};
    const tg_card *cards[] = {&h100, &a100};
    /* The H100's rates must match exactly, so that real cards get the very plans that are simulated
     * from their machine file. */
    const double tolerances[] = {1e-9, 0.2};
    for (size_t f = 0; f < TG_LENGTH(files); f++) {
        assert_int_equal(tg_read_hardware(files[f], &hardware), TG_OK);
        tg_device card = tg_rates_of_card(cards[f]);
        assert_within(card.product_rate, hardware.gpus[0].product_rate, tolerances[f]);
        assert_within(card.bf16_product_rate, hardware.gpus[0].bf16_product_rate, tolerances[f]);
        assert_within(card.vector_rate, hardware.gpus[0].vector_rate, tolerances[f]);
        assert_within(card.memory_rate, hardware.gpus[0].memory_rate, tolerances[f]);
        assert_within(card.host_rate, hardware.gpus[0].pcie_rate, 0.05);
    }
}

/* The peaks are the data sheets', for dense bf16 products that are summed in f32. */
static void products_reach_a_like_share_of_each_cards_peak(void **state) {
    (void)state;
    const struct {
        int capability, multiprocessors;
        double hertz, peak;
    } sheets[] = {{80, 108, 1.41e9, 312e12},   {89, 128, 2.52e9, 165e12},
                  {90, 132, 1.98e9, 989e12},   {100, 148, 1.965e9, 2250e12},
                  {103, 148, 2.03e9, 2250e12}, {120, 170, 2.41e9, 209e12}};
    for (size_t s = 0; s < TG_LENGTH(sheets); s++) {
        tg_card card = {sheets[s].capability, sheets[s].multiprocessors, .hertz = sheets[s].hertz};
        assert_close(tg_rates_of_card(&card).bf16_product_rate / sheets[s].peak, 0.75, 0.1);
    }
}

static tg_device first_among(int count, tg_card card, int per_port, bool have_nvlink) {
    tg_card cards[8];
    tg_device gpus[8];
    for (int g = 0; g < count; g++) {
        cards[g] = card;
        if (per_port) snprintf(cards[g].pcie.root_port, 16, "port%d", g / per_port);
    }
    tg_set_link_rates(cards, count, have_nvlink, gpus);
    return gpus[0];
}

static void assert_links(tg_device gpu, double to_others, double to_host) {
    assert_within(gpu.link_rate, to_others, 1e-9);
    assert_within(gpu.host_rate, to_host, 1e-9);
}

static void links_are_shared(void **state) {
    (void)state;
    assert_links(first_among(1, h100, 0, false), 50e9, 50e9);
    assert_links(first_among(8, h100, 2, true), 376e9, 25e9);
    assert_links(first_among(8, h100, 0, true), 376e9, 25e9);
    assert_links(first_among(4, a100, 1, false), 25e9, 25e9);
    assert_links(first_among(4, a100, 2, false), 12.5e9, 12.5e9);
    assert_links(first_among(2, a100, 2, false), 25e9, 12.5e9);
    tg_card other = h100;
    other.pcie = (tg_pcie_link){3, 8, ""};
    assert_links(first_among(1, other, 0, false), 6.25e9, 6.25e9);
    other.has_nvlink_to_host = true;
    assert_true(first_among(1, other, 0, false).host_rate > 300e9);
}

static void add_hop(const char *folder, const char *speed, const char *width) {
    char path[256];
    assert_int_equal(tg_make_folders(folder), TG_OK);
    snprintf(path, sizeof path, "%s/max_link_speed", folder);
    write_text(path, speed);
    snprintf(path, sizeof path, "%s/max_link_width", folder);
    write_text(path, width);
}

static void assert_pcie(const char *folder, int generation, int width, const char *root_port) {
    unlink("card");
    assert_int_equal(symlink(folder, "card"), 0);
    tg_pcie_link link = tg_read_pcie_link("card");
    assert_int_equal(link.generation, generation);
    assert_int_equal(link.width, width);
    assert_string_equal(link.root_port, root_port);
}

#define PORT "devices/pci0000:15/0000:15:01.0"
#define CARD PORT "/0000:16:00.0/0000:17:00.0"

static void a_pcie_link_is_as_good_as_its_worst_hop(void **state) {
    (void)state;
    add_hop(CARD, "32.0 GT/s PCIe\n", "16\n");
    assert_pcie(CARD, 5, 16, "0000:15:01.0");
    add_hop(PORT, "16.0 GT/s PCIe\n", "8\n");
    assert_pcie(CARD, 4, 8, "0000:15:01.0");
    add_hop(PORT, "2.5 GT/s PCIe\n", "1\n");
    assert_pcie(CARD, 5, 16, "0000:15:01.0");
    add_hop(CARD, "Unknown\n", "255\n");
    assert_pcie(CARD, 0, 0, "0000:15:01.0");
    assert_pcie("nowhere", 0, 0, "");
}

static void free_memory_falls_into_few_classes_and_is_never_exceeded(void **state) {
    (void)state;
    const int64_t total = GIB(79.2);
    assert_int_equal(tg_dependable_memory(total - GIB(0.5), total), total);
    assert_int_equal(tg_dependable_memory(total - GIB(3), total), total);
    assert_in_range(tg_dependable_memory(GIB(8.7), total), GIB(7), GIB(8));
    int classes = 0;
    for (int64_t free = 0, before = -1; free <= total; free += GIB(0.01)) {
        int64_t memory = tg_dependable_memory(free, total);
        assert_true(memory >= before && (memory == 0 || memory - memory / 10 + GIB(0.5) < free));
        classes += memory != before;
        before = memory;
    }
    assert_in_range(classes, 16, 33);
}

/* A card's peaks are its multiprocessors, times a clock, times what each does in a cycle. */
static void data_sheets_are_those_of_whole_known_cards(void **state) {
    (void)state;
    tg_data_sheet sheet = tg_data_sheet_of_card("NVIDIA A100-SXM4-80GB", 108);
    assert_within(sheet.f32, 108 * 1.41e9 * 128, 0.005);
    assert_within(sheet.bf16, 108 * 1.41e9 * 2048, 0.005);
    sheet = tg_data_sheet_of_card("NVIDIA H100 80GB HBM3", 132);
    assert_within(sheet.tf32, 132 * 1.83e9 * 2048, 0.005);
    tg_hardware file;
    assert_int_equal(tg_read_hardware("8xh100", &file), TG_OK);
    assert_within(file.gpus[0].peaks.bf16, sheet.bf16, 1e-9);
    assert_true(tg_data_sheet_of_card("NVIDIA A100-SXM4-80GB MIG 3g.40gb", 42).bf16 == 0);
    assert_true(tg_data_sheet_of_card("NVIDIA H200 NVL", 132).bf16 == 0);
    assert_true(tg_data_sheet_of_card("Emulated GPU, as an H100 SXM", 132).bf16 == 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cards_agree_with_the_machine_files),
        cmocka_unit_test(products_reach_a_like_share_of_each_cards_peak),
        cmocka_unit_test(data_sheets_are_those_of_whole_known_cards),
        cmocka_unit_test(links_are_shared),
        cmocka_unit_test(a_pcie_link_is_as_good_as_its_worst_hop),
        cmocka_unit_test(free_memory_falls_into_few_classes_and_is_never_exceeded)};
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
