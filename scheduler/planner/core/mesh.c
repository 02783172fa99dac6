#include "scheduler/planner/core/mesh.h"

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

static void form_teams(tg_arena *arena, tg_crew *crew, tg_formation formation) {
    const tg_machine *machine = crew->machine;
    int most = (int)tg_min64(tg_workers_on_offer(machine, formation.least_rate), formation.workers);
    crew->team_size = (int)tg_ceil_div(most, formation.teams);
    int count = 0;
    for (int rank = 0; rank < rank_count(machine); rank++) {
        int workers = (int)tg_min64(workers_of_rank(machine, rank, formation.least_rate), most);
        for (int first = 0; first < workers; first += crew->team_size, crew->team_count++) {
            int size = (int)tg_min64(crew->team_size, workers - first);
            for (int member = 0; member < crew->team_size; member++)
                *TG_APPEND(arena, crew->places, count) =
                    nth_worker(machine, rank, formation.least_rate, first + member % size);
        }
    }
}

/* One team, whose parts go to all the devices in turn. */
static void deal_in_turn(tg_arena *arena, tg_crew *crew) {
    const tg_machine *machine = crew->machine;
    int rounds = 0;
    for (int d = 0; d < machine->device_count; d++)
        rounds = (int)tg_max64(rounds, machine->devices[d].workers);
    crew->team_count = 1;
    for (int round = 0; round < rounds; round++)
        for (int d = 0; d < machine->device_count; d++)
            *TG_APPEND(arena, crew->places, crew->team_size) =
                (tg_place){d, round % machine->devices[d].workers};
}

tg_crew tg_form_crew(tg_arena *arena, const tg_planner_options *options, tg_formation formation) {
    tg_crew crew = {.machine = options->machine};
    if (options->split > 0)
        deal_in_turn(arena, &crew);
    else
        form_teams(arena, &crew, formation);
    for (int part = 1; part < crew.team_count * crew.team_size; part++) {
        crew.spans_devices |= crew.places[part].device != crew.places[0].device;
        crew.spans_ranks |= tg_device_of(&crew, part)->rank != tg_device_of(&crew, 0)->rank;
    }
    return crew;
}

bool tg_can_place(const tg_machine *machine, const tg_op *op) {
    return op->is_view || op->cuda ||
           machine->devices[machine->device_count - 1].kind == TG_DEVICE_CPU;
}

int tg_part_for_op(const tg_crew *crew, const tg_op *op, int part) {
    bool has_gpu = crew->machine->devices[0].kind != TG_DEVICE_CPU;
    return has_gpu && !op->cuda ? TG_FIRST_CPU_PART + (part < 0 ? 0 : part) : part;
}

tg_place tg_place_of(const tg_crew *crew, int part) {
    if (part < 0) return (tg_place){crew->places[0].device, TG_NONE};
    tg_place place = crew->places[part % TG_FIRST_CPU_PART % (crew->team_count * crew->team_size)];
    if (part < TG_FIRST_CPU_PART) return place;
    const tg_device *devices = crew->machine->devices;
    int cpu = crew->machine->device_count - 1;
    while (cpu > 0 && devices[cpu - 1].kind == TG_DEVICE_CPU &&
           devices[cpu].rank > devices[place.device].rank)
        cpu--;
    return (tg_place){cpu, part % TG_FIRST_CPU_PART % devices[cpu].workers};
}
