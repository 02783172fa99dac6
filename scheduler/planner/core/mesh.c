/* Fills a mesh with a machine's workers, rank by rank, and finds the place of a part. */
#include "scheduler/planner/core/mesh.h"

#include "scheduler/planner/core/cost.h"

static bool takes_part(const tg_machine *machine, int d, int rank, double least_rate) {
    const tg_device *device = &machine->devices[d];
    return device->rank == rank && device->kind == machine->devices[0].kind &&
           device->product_rate >= least_rate;
}

static int rank_count(const tg_machine *machine) {
    int count = 0;
    for (int d = 0; d < machine->device_count; d++)
        count = (int)tg_max64(count, machine->devices[d].rank + 1);
    return count;
}

static int workers_of_rank(const tg_machine *machine, int rank, double least_rate) {
    int count = 0;
    for (int d = 0; d < machine->device_count; d++)
        if (takes_part(machine, d, rank, least_rate)) count += machine->devices[d].workers;
    return count;
}

int tg_workers_on_offer(const tg_machine *machine, double least_rate) {
    int most = 0;
    for (int rank = rank_count(machine) - 1; rank >= 0; rank--)
        most = (int)tg_max64(most, workers_of_rank(machine, rank, least_rate));
    return most;
}

static tg_place nth_worker(const tg_machine *machine, int rank, double least_rate, int nth) {
    tg_place place = {0, nth};
    for (;; place.device++) {
        if (!takes_part(machine, place.device, rank, least_rate)) continue;
        if (place.worker < machine->devices[place.device].workers) return place;
        place.worker -= machine->devices[place.device].workers;
    }
}

static void make_tp_groups(tg_arena *arena, tg_mesh *mesh, tg_mesh_shape mesh_shape) {
    const tg_machine *machine = mesh->machine;
    int most =
        (int)tg_min64(tg_workers_on_offer(machine, mesh_shape.least_rate), mesh_shape.workers);
    mesh->tp_group_size = (int)tg_ceil_div(most, mesh_shape.tp_groups);
    int count = 0;
    for (int rank = 0; rank < rank_count(machine); rank++) {
        int workers = (int)tg_min64(workers_of_rank(machine, rank, mesh_shape.least_rate), most);
        for (int first = 0; first < workers; first += mesh->tp_group_size, mesh->tp_group_count++) {
            int size = (int)tg_min64(mesh->tp_group_size, workers - first);
            for (int member = 0; member < mesh->tp_group_size; member++)
                *TG_APPEND(arena, mesh->places, count) =
                    nth_worker(machine, rank, mesh_shape.least_rate, first + member % size);
        }
    }
}

/* Each rank's cores fill that many more parts. Returns the count of such ranks. */
static int add_cores(tg_arena *arena, tg_mesh *mesh, int parts_each) {
    int count = mesh->tp_group_count * mesh->tp_group_size;
    int ranks = 0;
    for (int d = 0; d < mesh->machine->device_count; d++) {
        if (mesh->machine->devices[d].kind != TG_DEVICE_CPU) continue;
        for (int part = 0; part < parts_each; part++)
            *TG_APPEND(arena, mesh->places, count) = (tg_place){d, TG_ALL_CORES};
        ranks++;
    }
    return ranks;
}

/* For --split: a single group, whose parts go in turn to the devices of the first kind. */
static void deal_in_turn(tg_arena *arena, tg_mesh *mesh) {
    const tg_machine *machine = mesh->machine;
    int count = 0;
    while (count < machine->device_count &&
           machine->devices[count].kind == machine->devices[0].kind)
        count++;
    int rounds = 0;
    for (int d = 0; d < count; d++) rounds = (int)tg_max64(rounds, machine->devices[d].workers);
    mesh->tp_group_count = 1;
    for (int round = 0; round < rounds; round++)
        for (int d = 0; d < count; d++)
            *TG_APPEND(arena, mesh->places, mesh->tp_group_size) =
                (tg_place){d, round % machine->devices[d].workers};
}

static void take_every_worker(tg_arena *arena, tg_mesh *mesh) {
    mesh->tp_group_size = 1;
    for (int d = 0; d < mesh->machine->device_count; d++)
        for (int w = 0; w < mesh->machine->devices[d].workers; w++)
            *TG_APPEND(arena, mesh->places, mesh->tp_group_count) = (tg_place){d, w};
}

tg_mesh tg_make_mesh(tg_arena *arena, const tg_planner_options *options, tg_mesh_shape mesh_shape) {
    tg_mesh mesh = {.machine = options->machine};
    if (options->split > 0)
        deal_in_turn(arena, &mesh);
    else if (mesh_shape.is_task_parallel)
        take_every_worker(arena, &mesh);
    else
        make_tp_groups(arena, &mesh, mesh_shape);
    mesh.owner_count = mesh.tp_group_count;
    if (mesh_shape.cores_speed > 0 && options->split > 0)
        mesh.tp_group_size += add_cores(arena, &mesh, 1);
    else if (mesh_shape.cores_speed > 0)
        mesh.tp_group_count += add_cores(arena, &mesh, mesh.tp_group_size);
    for (int part = 0; part < mesh.tp_group_count * mesh.tp_group_size; part++)
        if (options->spreads_all && tg_device_of(&mesh, part)->kind == TG_DEVICE_CPU)
            mesh.places[part].worker = TG_ALL_CORES;
    for (int part = 1; part < mesh.tp_group_count * mesh.tp_group_size; part++) {
        mesh.spans_devices |= mesh.places[part].device != mesh.places[0].device;
        mesh.spans_ranks |= tg_device_of(&mesh, part)->rank != tg_device_of(&mesh, 0)->rank;
    }
    return mesh;
}

bool tg_can_place(const tg_machine *machine, const tg_op *op) {
    return op->is_view || op->cuda ||
           machine->devices[machine->device_count - 1].kind == TG_DEVICE_CPU;
}

int tg_cores_part(const tg_mesh *mesh, int part) {
    const tg_device *devices = mesh->machine->devices;
    int rank = tg_device_of(mesh, part)->rank;
    int cpu = mesh->machine->device_count - 1;
    while (cpu > 0 && devices[cpu - 1].kind == TG_DEVICE_CPU && devices[cpu].rank > rank) cpu--;
    return TG_FIRST_CPU_PART + cpu;
}

int tg_part_for_op(const tg_mesh *mesh, const tg_op *op, int part) {
    bool is_on_gpu = tg_device_of(mesh, part)->kind != TG_DEVICE_CPU;
    return is_on_gpu && !op->cuda ? tg_cores_part(mesh, part) : part;
}

tg_place tg_place_of(const tg_mesh *mesh, int part) {
    if (part < 0 && mesh->places[0].worker == TG_ALL_CORES) return mesh->places[0];
    if (part < 0) return (tg_place){mesh->places[0].device, TG_NONE};
    if (part >= TG_FIRST_CPU_PART) return (tg_place){part - TG_FIRST_CPU_PART, TG_ALL_CORES};
    return mesh->places[part % (mesh->tp_group_count * mesh->tp_group_size)];
}

tg_device tg_worker_at(const tg_mesh *mesh, int part) {
    tg_place place = tg_place_of(mesh, part);
    const tg_device *device = &mesh->machine->devices[place.device];
    return place.worker == TG_ALL_CORES ? tg_as_one_worker(device) : *device;
}
