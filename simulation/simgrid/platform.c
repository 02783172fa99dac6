/* Writes the simulated machine in SimGrid's XML format for platforms. StarPU expects the hosts
 * MAIN, RAM, CPUn and CUDAn. Each link carries its rate in each direction, shared fairly among the
 * copies that cross it. */
#include "simulation/simgrid/world.h"

static void put_link(FILE *out, const char *name, int number, double rate, double latency) {
    fprintf(
        out,
        "<link id='%s %d' bandwidth='%.0fBps' latency='%.0fns' sharing_policy='SPLITDUPLEX'/>\n",
        name, number, rate, latency * 1e9);
}

/* One link of a route. The direction UP leads away from a GPU, and DOWN towards one. */
static void put_hop(FILE *out, const char *name, int number, const char *direction) {
    fprintf(out, "<link_ctn id='%s %d' direction='%s'/>", name, number, direction);
}

static void put_hosts(const tg_hardware *hardware, FILE *out) {
    fputs("<host id='MAIN' speed='1Gf'/>\n<host id='RAM' speed='1Gf'/>\n", out);
    /* StarPU wants a core for each GPU's worker, besides those of the CPU's. */
    for (int core = 0; core < hardware->cpu.count + hardware->gpu_count; core++)
        fprintf(out, "<host id='CPU%d' speed='1Gf'/>\n", core);
    for (int g = 0; g < hardware->gpu_count; g++)
        fprintf(out,
                "<host id='CUDA%d' speed='1Gf'><prop id='memsize' value='%.0f'/>"
                "<prop id='memcpy_peer' value='1'/></host>\n",
                g, hardware->gpus[g].memory);
}

/* Nearly every route has two links with a latency, so each of those gets half of a copy's. A route
 * between PCIe switches has four. */
static void put_links(const tg_hardware *hardware, FILE *out) {
    for (int g = 0; g < hardware->gpu_count; g++) {
        const tg_processor *gpu = &hardware->gpus[g];
        put_link(out, "PCIe of GPU", g, gpu->pcie_rate, hardware->latency / 2);
        if (gpu->nvlink_rate > 0)
            put_link(out, "NVLink of GPU", g, gpu->nvlink_rate, hardware->latency / 2);
        if (g == 0 || gpu->pcie_switch != gpu[-1].pcie_switch)
            put_link(out, "PCIe switch", gpu->pcie_switch, hardware->switch_rate, 0);
    }
    if (hardware->gpu_count > 0)
        put_link(out, "host bridge", 0, hardware->host_rate, hardware->latency / 2);
}

static void put_way_up(const tg_hardware *hardware, int gpu, FILE *out) {
    put_hop(out, "PCIe of GPU", gpu, "UP");
    put_hop(out, "PCIe switch", hardware->gpus[gpu].pcie_switch, "UP");
    put_hop(out, "host bridge", 0, "UP");
}

static void put_peer_route(const tg_hardware *hardware, int from, int to, FILE *out) {
    const tg_processor *source = &hardware->gpus[from];
    const tg_processor *target = &hardware->gpus[to];
    fprintf(out, "<route src='CUDA%d' dst='CUDA%d' symmetrical='NO'>", from, to);
    bool has_nvlink = source->nvlink_rate > 0 && target->nvlink_rate > 0;
    const char *link = has_nvlink ? "NVLink of GPU" : "PCIe of GPU";
    if (has_nvlink || source->pcie_switch == target->pcie_switch) {
        put_hop(out, link, from, "UP");
    } else {
        put_way_up(hardware, from, out);
        put_hop(out, "host bridge", 0, "DOWN");
        put_hop(out, "PCIe switch", target->pcie_switch, "DOWN");
    }
    put_hop(out, link, to, "DOWN");
    fputs("</route>\n", out);
}

static void put_host_routes(const tg_hardware *hardware, int gpu, FILE *out) {
    fprintf(out, "<route src='CUDA%d' dst='RAM' symmetrical='NO'>", gpu);
    put_way_up(hardware, gpu, out);
    fprintf(out, "</route>\n<route src='RAM' dst='CUDA%d' symmetrical='NO'>", gpu);
    put_hop(out, "host bridge", 0, "DOWN");
    put_hop(out, "PCIe switch", hardware->gpus[gpu].pcie_switch, "DOWN");
    put_hop(out, "PCIe of GPU", gpu, "DOWN");
    fputs("</route>\n", out);
}

void tg_write_platform(const tg_hardware *hardware, FILE *out) {
    /* SimGrid's defaults model TCP, which these links do not speak. */
    fputs("<?xml version='1.0'?>\n<!DOCTYPE platform SYSTEM 'https://simgrid.org/simgrid.dtd'>\n"
          "<platform version='4.1'>\n<config><prop id='network/model' value='CM02'/>"
          "<prop id='network/TCP-gamma' value='-1'/><prop id='network/crosstraffic' value='0'/>"
          "</config>\n<zone id='machine' routing='Full'>\n",
          out);
    put_hosts(hardware, out);
    put_links(hardware, out);
    for (int from = 0; from < hardware->gpu_count; from++) {
        put_host_routes(hardware, from, out);
        for (int to = 0; to < hardware->gpu_count; to++)
            if (to != from) put_peer_route(hardware, from, to, out);
    }
    fputs("</zone>\n</platform>\n", out);
}
