/* What the planner assumes of GPUs, worked out from what the driver and the system say of them.
 * Nothing is timed, and links and free memory fall into a few classes, so that plans repeat. */
#ifndef TG_RUNTIME_PLATFORM_GPU_RATES_H
#define TG_RUNTIME_PLATFORM_GPU_RATES_H

#include "runtime/ir/machine.h"
#include "runtime/platform/gpu/pcie.h"

typedef struct {
    int capability; /* as in 90 */
    int multiprocessors;
    double hertz;     /* 0 if the driver does not say */
    double bandwidth; /* of its memory, at the peak; likewise */
    bool has_nvlink_to_host;
    tg_pcie_link pcie;
} tg_card;

/* Workstations' cards count as consumer cards. Every other one is for data centres. */
static inline bool tg_is_consumer_card(int capability) {
    return (capability > 80 && capability < 90) || capability / 10 == 12;
}

/* The rates of the card when it is the only one. The device's `index` and `memory` are not set. */
tg_device tg_rates_of_card(const tg_card *card);

/* Sets the rates of the links of GPUs that work together. */
void tg_set_link_rates(const tg_card *cards, int count, bool all_have_nvlink, tg_device *gpus);

/* What a process may count on, when `free` of the card's `total` bytes are free. It may be 0. */
int64_t tg_dependable_memory(int64_t free, int64_t total);

#endif
