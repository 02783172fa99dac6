#include "runtime/platform/gpu/pcie.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The whole number with which a file starts, or 0. */
static int number_in(const char *folder, const char *name) {
    char path[PATH_MAX + NAME_MAX], text[32] = "";
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file) return 0;
    if (!fgets(text, sizeof text, file)) *text = '\0';
    fclose(file);
    return (int)strtol(text, NULL, 10);
}

/* Takes the greatest speed, because a card slows its link while it is idle, and the current speed
 * would give each process another plan. No card that we support is older than PCIe 3, so a slower
 * hop is one that a hypervisor made up. */
static void pass_through(const char *hop, tg_pcie_link *link) {
    int gigatransfers = number_in(hop, "max_link_speed"), width = number_in(hop, "max_link_width");
    if (gigatransfers < 8 || width < 1 || width > 32) return;
    int generation = 3;
    for (; gigatransfers >= 16; gigatransfers /= 2) generation++;
    if (link->generation == 0 || generation < link->generation) link->generation = generation;
    if (link->width == 0 || width < link->width) link->width = width;
}

/* The folder is a link to .../pci0000:15/ROOT_PORT/BRIDGE/.../CARD. */
tg_pcie_link tg_read_pcie_link(const char *folder) {
    tg_pcie_link link = {0};
    char hop[PATH_MAX];
    if (!realpath(folder, hop)) return link;
    for (char *slash; (slash = strrchr(hop, '/')) && strncmp(slash, "/pci", 4) != 0;
         *slash = '\0') {
        pass_through(hop, &link);
        snprintf(link.root_port, sizeof link.root_port, "%.15s", slash + 1);
    }
    return link;
}
