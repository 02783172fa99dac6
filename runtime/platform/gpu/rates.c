#include "runtime/platform/gpu/rates.h"

#include <math.h>
#include <string.h>

/* A host's memory keeps up with about this many PCIe links at once. */
enum { LINKS_PER_HOST = 4 };

/* Such as Grace's, in one direction. */
static const double nvlink_to_host_rate = 350e9;

typedef struct {
    int lanes;          /* for f32, in a multiprocessor */
    double tensor_gain; /* of bf16 products on tensor cores over f32 products on those lanes */
    double nvlink_rate; /* of a copy between two cards that have it */
    int pcie_generation;
} family;

/* A card that is newer than this list is taken for the newest of those for data centres. */
static family family_of(int capability) {
    if (capability < 80) return (family){64, 2, 50e9, 3};
    if (capability == 80) return (family){64, 16, 270e9, 4};
    if (tg_is_consumer_card(capability)) return (family){128, 2, 50e9, capability < 90 ? 4 : 5};
    if (capability < 100) return (family){128, 16, 376e9, 5};
    return (family){128, 32, 750e9, 5};
}

/* Copies reach 25 GB/s over 16 lanes of PCIe 4, and each generation doubles that. */
static double host_link_rate(const tg_card *card) {
    if (card->has_nvlink_to_host) return nvlink_to_host_rate;
    if (card->pcie.generation == 0)
        return ldexp(25e9, family_of(card->capability).pcie_generation - 4);
    return ldexp(25e9, card->pcie.generation - 4) * card->pcie.width / 16;
}

static double f32_peak(const tg_card *card) {
    return 2.0 * family_of(card->capability).lanes * card->multiprocessors *
           (card->hertz > 0 ? card->hertz : 1.5e9);
}

/* Of the rate of f32 products. From Ampere on, a card for data centres has tensor cores for f64. */
static double f64_share(int capability) {
    if (tg_is_consumer_card(capability)) return 1.0 / 64;
    return capability >= 80 && capability < 100 ? 1 : 0.5;
}

/* Every card is taken to reach the same share of its nominal peaks as an H100 SXM, whose rates are
 * those of simulation/machines/8xh100.json. Like the CPU's, they only need to rank the planner's
 * choices. */
tg_device tg_rates_of_card(const tg_card *card) {
    static const tg_card h100 = {90, 132, .hertz = 1.98e9, .bandwidth = 3352.32e9};
    double lanes = f32_peak(card) / f32_peak(&h100);
    double tensor_cores =
        lanes * family_of(card->capability).tensor_gain / family_of(h100.capability).tensor_gain;
    double memory = card->bandwidth > 0 ? card->bandwidth / h100.bandwidth : 0.1;
    double tf32 = fmax(320e12 * tensor_cores, 50e12 * lanes);
    /* Fused attention reaches under half the rate of a plain product, since its softmax keeps the
     * tensor cores waiting. From Hopper on, those of cards for data centres wait longer still, and
     * draw so much power that large products lower the clock. */
    bool is_like_h100 = card->capability >= 90 && !tg_is_consumer_card(card->capability);
    return (tg_device){.kind = TG_DEVICE_CUDA,
                       .workers = 1,
                       .product_rate = 50e12 * lanes,
                       .bf16_product_rate = 780e12 * tensor_cores,
                       .f64_product_rate = 50e12 * lanes * f64_share(card->capability),
                       .vector_rate = 16e12 * lanes,
                       .memory_rate = 2500e9 * memory,
                       .link_rate = host_link_rate(card),
                       .host_rate = host_link_rate(card),
                       .kernel_time = 4e-6,
                       .task_time = 15e-6,
                       .tf32_rate = card->capability >= 80 ? tf32 : 0,
                       .sustained_rate = is_like_h100 ? 670e12 * tensor_cores : 0,
                       .attention_rate = (is_like_h100 ? 290e12 : 350e12) * tensor_cores,
                       .launch_time = 4e-6};
}

static bool share_port(const tg_card *a, const tg_card *b) {
    return a == b || (*a->pcie.root_port && !strcmp(a->pcie.root_port, b->pcie.root_port));
}

static int cards_on_port_of(const tg_card *card, const tg_card *cards, int count) {
    int sharers = 0;
    for (const tg_card *other = cards; other < cards + count; other++)
        sharers += share_port(card, other);
    return sharers;
}

/* A port is numbered as the first card behind it. */
static tg_wiring wiring_of(const tg_card *cards, int count, int g, bool has_nvlink) {
    double alone = host_link_rate(&cards[g]);
    bool is_direct = cards[g].has_nvlink_to_host;
    tg_wiring wiring = {.pcie_rate = alone,
                        .port = is_direct ? g : 0,
                        .port_rate = alone,
                        .bridge_rate = alone * (is_direct ? count : LINKS_PER_HOST),
                        .nvlink_rate = has_nvlink ? family_of(cards[g].capability).nvlink_rate : 0};
    while (!share_port(&cards[g], &cards[wiring.port])) wiring.port++;
    return wiring;
}

void tg_set_link_rates(const tg_card *cards, int count, bool all_have_nvlink, tg_device *gpus) {
    for (int g = 0; g < count; g++) {
        double alone = host_link_rate(&cards[g]);
        int sharers = cards_on_port_of(&cards[g], cards, count);
        gpus[g].host_rate = cards[g].has_nvlink_to_host
                                ? alone
                                : fmin(alone / sharers, alone * LINKS_PER_HOST / count);
        gpus[g].wiring = wiring_of(cards, count, g, all_have_nvlink);
        /* Cards behind one switch reach each other without the host. */
        gpus[g].link_rate = all_have_nvlink    ? family_of(cards[g].capability).nvlink_rate
                            : sharers == count ? alone
                                               : gpus[g].host_rate;
    }
}

/* Our own context, or a display, always takes a little memory. That comes out of the tenth of the
 * card that no plan is given, so the whole card counts. Where other processes hold more, only the
 * free memory counts. It is first reduced by a margin for the libraries' code, since a tenth of a
 * small amount would not cover that, and then rounded down to a 32nd of the card, so that plans
 * repeat. */
int64_t tg_dependable_memory(int64_t free, int64_t total) {
    if (total - free <= total / 16) return total;
    int64_t step = total / 32, margin = step / 4;
    return free > margin ? (free - margin) / step * step : 0;
}
