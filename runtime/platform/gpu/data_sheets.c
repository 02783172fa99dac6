#include "runtime/platform/gpu/data_sheets.h"

#include <string.h>

/* NVIDIA's figures without sparsity, and with sums in f32. They cannot be worked out from what the
 * driver says: an H100's tensor cores are rated at a lower clock than it reports, and cards of one
 * compute capability differ by half. A slice of a card has fewer multiprocessors, and so is not
 * taken for the whole. */
static const struct {
    const char *name_start;
    int multiprocessors;
    tg_data_sheet peaks;
} cards[] = {
    {"NVIDIA A10", 72, {31.2e12, 62.5e12, 125e12}},
    {"NVIDIA A100", 108, {19.5e12, 156e12, 312e12}},
    {"NVIDIA A40", 84, {37.4e12, 74.8e12, 149.7e12}},
    {"NVIDIA RTX A6000", 84, {38.7e12, 77.4e12, 154.8e12}},
    {"NVIDIA L4", 58, {30.3e12, 60e12, 121e12}},
    {"NVIDIA L40S", 142, {91.6e12, 183e12, 362e12}},
    {"NVIDIA H100 PCIe", 114, {51.2e12, 378e12, 756e12}},
    {"NVIDIA H100 80GB HBM3", 132, {66.9e12, 494.7e12, 989.4e12}},
    {"NVIDIA H200", 132, {66.9e12, 494.7e12, 989.4e12}},
};

tg_data_sheet tg_data_sheet_of_card(const char *name, int multiprocessors) {
    /* The NVL cards have the multiprocessors of the SXM ones, at a lower clock. */
    if (strstr(name, "NVL")) return (tg_data_sheet){0};
    for (size_t c = 0; c < sizeof cards / sizeof *cards; c++)
        if (multiprocessors == cards[c].multiprocessors &&
            strncmp(name, cards[c].name_start, strlen(cards[c].name_start)) == 0)
            return cards[c].peaks;
    return (tg_data_sheet){0};
}
