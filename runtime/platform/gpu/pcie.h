/* How a card is attached to its host, as Linux tells it. */
#ifndef TG_RUNTIME_PLATFORM_GPU_PCIE_H
#define TG_RUNTIME_PLATFORM_GPU_PCIE_H

typedef struct {
    int generation; /* 0 if it is not known */
    int width;
    char root_port[16]; /* cards with the same one share a link to the host; "" if not known */
} tg_pcie_link;

/* The best that every hop on the way supports. `folder` is the card's in /sys/bus/pci/devices. */
tg_pcie_link tg_read_pcie_link(const char *folder);

#endif
