#include "scheduler/trace/header.h"

#include "runtime/exec/ranks/group.h"
#include "runtime/platform/this_machine.h"
#include "scheduler/trace/device_classes.h"
#include "scheduler/trace/format.h"
#include "scheduler/trace/setup.h"

#include <hwloc.h>
#include <starpu.h>

tg_short_text tg_memory_name(unsigned node) {
    if (starpu_node_get_kind(node) == STARPU_CUDA_RAM)
        return tg_name_on_rank(tg_this_rank(), "cuda", starpu_memory_node_get_devid(node));
    return tg_name_on_rank(tg_this_rank(), "host",
                           node == STARPU_MAIN_RAM ? TG_UNNUMBERED : (int)node);
}

int tg_first_worker_of(int rank) {
    const tg_machine *machine = tg_this_machine();
    int count = 0;
    for (int d = 0; d < machine->device_count; d++)
        if (machine->devices[d].rank < rank) count += machine->devices[d].workers;
    return count;
}

static bool is_local(int worker) {
    return worker < (int)starpu_worker_get_count();
}

static int traced_worker_count(void) {
    return tg_peers ? tg_first_worker_of(tg_rank_count()) : (int)starpu_worker_get_count();
}

/* Returns the device of another rank's worker, and sets `member` to the worker's place in that
 * device. It relies on StarPU numbering each rank's workers in the order of its devices. */
static int find_remote_worker(int worker, int *member) {
    const tg_device *devices = tg_this_machine()->devices;
    int rank = 1;
    while (tg_first_worker_of(rank + 1) <= worker) rank++;
    *member = worker - tg_first_worker_of(rank);
    int d = 0;
    for (; devices[d].rank != rank || *member >= devices[d].workers; d++)
        if (devices[d].rank == rank) *member -= devices[d].workers;
    return d;
}

int tg_device_of_traced_worker(int worker) {
    return is_local(worker) ? tg_device_of_worker(worker) : find_remote_worker(worker, &(int){0});
}

static tg_short_text worker_name(int worker) {
    const tg_device *device = &tg_this_machine()->devices[tg_device_of_traced_worker(worker)];
    if (device->kind == TG_DEVICE_CUDA) return tg_device_name(device);
    int member = is_local(worker) ? starpu_worker_get_devid(worker) : 0;
    if (!is_local(worker)) find_remote_worker(worker, &member);
    return tg_worker_name(device, member);
}

/* A simulating StarPU is built without hwloc. */
#ifdef STARPU_HAVE_HWLOC
/* hwloc's objects, level by level and then the NUMA nodes. Their CPU sets tell how they nest. */
static void put_topology(tg_text_buffer *text) {
    hwloc_topology_t topology = starpu_get_hwloc_topology();
    int depths = hwloc_topology_get_depth(topology);
    const char *opening = "\n{\"type\":";
    for (int level = 0; level <= depths; level++) {
        int depth = level < depths ? level : HWLOC_TYPE_DEPTH_NUMANODE;
        for (hwloc_obj_t object = NULL;
             (object = hwloc_get_next_obj_by_depth(topology, depth, object));) {
            char *cpus = NULL;
            hwloc_bitmap_list_asprintf(&cpus, object->cpuset);
            tg_put_string(text, opening, hwloc_obj_type_string(object->type));
            tg_put_string(text, ",\"cpus\":", cpus);
            free(cpus);
            if (hwloc_obj_type_is_cache(object->type))
                tg_put_integer(text, ",\"bytes\":", (int64_t)object->attr->cache.size);
            if (object->type == HWLOC_OBJ_NUMANODE)
                tg_put_integer(text, ",\"bytes\":", (int64_t)object->attr->numanode.local_memory);
            tg_put(text, "}");
            opening = ",\n{\"type\":";
        }
    }
}

static void put_binding(tg_text_buffer *text, int worker) {
    hwloc_obj_t place = starpu_worker_get_hwloc_obj(worker);
    if (place && place->cpuset)
        tg_put_integer(text, ",\"cpu\":", hwloc_bitmap_first(place->cpuset));
}
#else
static void put_topology(tg_text_buffer *text) {
    (void)text;
}

static void put_binding(tg_text_buffer *text, int worker) {
    tg_put_integer(text, ",\"cpu\":", starpu_worker_get_bindid(worker));
}
#endif

static void put_devices(tg_text_buffer *text) {
    const tg_machine *machine = tg_this_machine();
    for (int d = 0; d < machine->device_count; d++) {
        const tg_device *device = &machine->devices[d];
        tg_put_string(text, d ? ",\n{\"name\":" : "\n{\"name\":", tg_device_name(device).text);
        tg_put_string(text, ",\"model\":", tg_device_model(device).text);
        tg_put_string(text, ",\"memory\":",
                      device->kind == TG_DEVICE_CPU
                          ? tg_name_on_rank(device->rank, "host", TG_UNNUMBERED).text
                          : tg_device_name(device).text);
        tg_put_integer(text, ",\"memory_bytes\":", device->memory);
        tg_put_integer(text, ",\"class\":", tg_class_of_device(d));
        tg_put(text, "}");
    }
}

static void put_workers(tg_text_buffer *text) {
    for (int worker = 0; worker < traced_worker_count(); worker++) {
        tg_put_string(text, worker ? ",\n{\"name\":" : "\n{\"name\":", worker_name(worker).text);
        tg_put_integer(text, ",\"device\":", tg_device_of_traced_worker(worker));
        if (is_local(worker)) put_binding(text, worker);
        tg_put(text, "}");
    }
}

void tg_put_track_name(tg_text_buffer *text, int group, int track, const char *name) {
    tg_put_integer(text, ",\n{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":", group);
    tg_put_integer(text, ",\"tid\":", track);
    tg_put_string(text, ",\"args\":{\"name\":", name);
    tg_put(text, "}}");
}

static void put_track_names(tg_text_buffer *text) {
    static const char *const groups[] = {[TG_WORKER_TRACKS] = "workers",
                                         [TG_HOST_TRACKS] = "program",
                                         [TG_LINK_TRACKS] = "transfers",
                                         [TG_MEMORY_TRACKS] = "memory"};
    for (int group = TG_WORKER_TRACKS; group <= TG_MEMORY_TRACKS; group++) {
        tg_put(text, group == TG_WORKER_TRACKS ? "\n" : ",\n");
        tg_put_integer(text, "{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":", group);
        tg_put_string(text, ",\"args\":{\"name\":", groups[group]);
        tg_put(text, "}}");
    }
    for (int worker = 0; worker < traced_worker_count(); worker++)
        tg_put_track_name(text, TG_WORKER_TRACKS, TG_FIRST_WORKER_TRACK + worker,
                          worker_name(worker).text);
}

void tg_put_trace_header(tg_text_buffer *text) {
    tg_put_integer(
        text, "{\"otherData\":{\"format\":\"" TG_TRACE_FORMAT "\",\"version\":", TG_TRACE_VERSION);
    tg_put_string(text, ",\"tilegrad\":", TG_VERSION);
    tg_put_string(text, ",\"hardware\":", tg_hardware_kind());
    tg_put_string(text, ",\"scheduler\":", starpu_sched_get_sched_policy()->policy_name);
    tg_put_string(text, ",\"cpu\":", tg_this_topology()->name);
    tg_put_string(text, ",\"gpus\":", starpu_cuda_worker_get_count() ? tg_gpu_report() : "");
    tg_put_setup(text, ",\n\"setup\":");
    tg_put(text, ",\n\"devices\":[");
    put_devices(text);
    tg_put(text, "],\n\"workers\":[");
    put_workers(text);
    tg_put(text, "],\n\"topology\":[");
    put_topology(text);
    tg_put(text, "]},\n\"traceEvents\":[");
    put_track_names(text);
}
