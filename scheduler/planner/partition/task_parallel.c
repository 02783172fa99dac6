/* Task parallelism, for a graph that the program has cut into tiles itself, as a factorization is.
 * No node is cut. Each gets a worker by HEFT (Topcuoglu, Hariri and Wu, 2002): the nodes are taken
 * by the length of the longest path that follows them, and each goes where it would end first,
 * into a gap if there is one. The link into each device is booked like a worker.
 *
 * The nodes are then sorted by those starts, since later passes take earlier nodes for more urgent.
 * That is what lets a factorization start its next panel before the last updates of this one. */
#include "scheduler/planner/partition/calendar.h"
#include "scheduler/planner/partition/partition.h"
#include "scheduler/planner/partition/steps.h"

#include <math.h>
#include <stdlib.h>

/* A node is worth a task of its own if it lasts this many times as long as starting one does. */
#define WORTH_A_TASK 4

/* A choice is charged this multiple of the time of its transfers, besides any wait for them. Plain
 * HEFT moves a tile for any gain, however slight, and so fills the links that later nodes need. */
#define CHARGE_FOR_TRANSFERS 1.0

/* It is also charged this share of the node's own time, by which that may be off. A core that would
 * just finish in time what a GPU does a hundred times faster gains little, and risks much. */
#define CHARGE_FOR_DRIFT 0.5

typedef struct {
    /* The nodes that it must follow: those whose results it reads and, for an update, the other
     * readers of the old value. */
    int after_count;
    int *after;
    int follower_count;
    int last_follower;
    /* A node that only prepares an operand for one other, as by filling a tile, is *led*: it is
     * placed with that one. By itself it would go to any idle device, and the operand would travel.
     */
    bool is_led;
    int led_count;
    int *led;
    double urgency; /* the longest path from its start, if each node had its best device */
    int part;
    double start, end;
} placed_node;

typedef struct {
    tg_draft *draft;
    placed_node *nodes;
    tg_calendar *workers; /* by part */
    tg_calendar *links;   /* by device */
    double *arrivals; /* by value and device: when its copy is there, or 0 if none is on its way */
} placer;

static bool can_be_cut(const tg_draft_node *node) {
    for (int axis = 0; axis < node->rule->axis_count; axis++)
        if (tg_can_cut(node, axis)) return true;
    return false;
}

bool tg_suits_task_parallelism(const tg_draft *draft) {
    const tg_device *device = tg_device_of(&draft->mesh, 0);
    if (tg_declares_batch(draft)) return false;
    for (int v = 0; v < draft->value_count; v++)
        if (draft->values[v].declared.role != TG_ROLE_NONE) return false;
    for (const tg_draft_node *node = draft->nodes; node < draft->nodes + draft->node_count; node++)
        if (node->op->is_custom && !can_be_cut(node) &&
            tg_node_time(draft, node, device) >= WORTH_A_TASK * device->task_time)
            return true;
    return false;
}

/* The seconds for which the node keeps a worker of this device, or INFINITY if it cannot. */
static double time_on(const placer *self, int n, const tg_device *device) {
    const tg_draft_node *node = &self->draft->nodes[n];
    if (node->op->is_view) return 0;
    if (device->kind == TG_DEVICE_CUDA && !node->op->cuda) return INFINITY;
    return tg_node_time(self->draft, node, device) + device->task_time;
}

static void add_edge(placer *self, int earlier, int later) {
    if (earlier == TG_NONE || earlier == later) return;
    placed_node *own = &self->nodes[later];
    *TG_APPEND(self->draft->arena, own->after, own->after_count) = earlier;
    self->nodes[earlier].follower_count++;
    self->nodes[earlier].last_follower = later;
}

static bool updates_input(const tg_draft_node *node, int input) {
    for (int o = 0; o < node->output_count; o++)
        if (node->rule->outputs[o].is_update && node->rule->outputs[o].overwrites >> input & 1)
            return true;
    return false;
}

static void link_nodes(placer *self) {
    const tg_draft *draft = self->draft;
    struct readers {
        int count;
        int *nodes;
    } *readers = TG_NEW(draft->arena, struct readers, draft->value_count);
    for (int n = 0; n < draft->node_count; n++) {
        const tg_draft_node *node = &draft->nodes[n];
        for (int i = 0; i < node->input_count; i++) {
            const tg_draft_value *value = &draft->values[node->inputs[i]];
            struct readers *earlier = &readers[value->root];
            add_edge(self, value->producer, n);
            if (updates_input(node, i))
                while (earlier->count > 0) add_edge(self, earlier->nodes[--earlier->count], n);
            *TG_APPEND(draft->arena, earlier->nodes, earlier->count) = n;
        }
    }
}

/* A node with one follower is led if it has no inputs, or if it and all that it follows are slight.
 */
static void find_leaders(placer *self) {
    const tg_draft *draft = self->draft;
    const tg_device *device = tg_device_of(&draft->mesh, 0);
    double *times = TG_NEW(draft->arena, double, draft->node_count);
    for (int n = 0; n < draft->node_count; n++) {
        placed_node *own = &self->nodes[n];
        times[n] = time_on(self, n, device);
        for (int a = 0; a < own->after_count; a++)
            times[n] += self->nodes[own->after[a]].is_led ? times[own->after[a]] : INFINITY;
        own->is_led =
            own->follower_count == 1 && isfinite(times[n]) &&
            (draft->nodes[n].input_count == 0 || times[n] < WORTH_A_TASK * device->task_time);
    }
    int *leaders = TG_NEW(draft->arena, int, draft->node_count);
    for (int n = draft->node_count - 1; n >= 0; n--) {
        leaders[n] = self->nodes[n].is_led ? leaders[self->nodes[n].last_follower] : n;
        placed_node *leader = &self->nodes[leaders[n]];
        if (self->nodes[n].is_led) *TG_APPEND(draft->arena, leader->led, leader->led_count) = n;
    }
}

static void find_urgencies(placer *self) {
    const tg_machine *machine = self->draft->mesh.machine;
    for (int n = self->draft->node_count - 1; n >= 0; n--) {
        placed_node *own = &self->nodes[n];
        double best = INFINITY;
        for (int d = 0; d < machine->device_count; d++)
            best = fmin(best, time_on(self, n, &machine->devices[d]));
        own->urgency += best;
        for (int a = 0; a < own->after_count; a++) {
            placed_node *earlier = &self->nodes[own->after[a]];
            earlier->urgency = fmax(earlier->urgency, own->urgency);
        }
    }
}

/* What running a node on some device would take. */
typedef struct {
    double ready;     /* when its inputs would be there */
    double transfers; /* the seconds of those that it would add */
    double length;    /* with the nodes that it leads */
} prospect;

/* An input of the plan may be anywhere, and so is taken to be on the node's device already. */
static void bring(placer *self, int value, int device, bool books, prospect *found) {
    const tg_draft *draft = self->draft;
    int root = draft->values[value].root, producer = draft->values[root].producer;
    if (producer == TG_NONE || self->nodes[producer].part == TG_NONE) return;
    int from = tg_place_of(&draft->mesh, self->nodes[producer].part).device;
    if (from == device) return;
    double *known = &self->arrivals[(size_t)root * draft->mesh.machine->device_count + device];
    double arrival = *known;
    if (arrival == 0) {
        double time = tg_transfer_time(draft->mesh.machine, from, device, tg_bytes_of(draft, root));
        double start = tg_first_opening(&self->links[device], self->nodes[producer].end, time);
        arrival = start + time;
        found->transfers += time;
        if (books) tg_book(draft->arena, &self->links[device], start, time);
        if (books) *known = arrival;
    }
    found->ready = fmax(found->ready, arrival);
}

static prospect prospect_on(placer *self, int n, int device, bool books) {
    const tg_draft_node *node = &self->draft->nodes[n];
    const tg_device *described = &self->draft->mesh.machine->devices[device];
    prospect found = {.length = time_on(self, n, described)};
    const placed_node *own = &self->nodes[n];
    for (int l = 0; l < own->led_count; l++) found.length += time_on(self, own->led[l], described);
    for (int a = 0; a < own->after_count; a++)
        found.ready = fmax(found.ready, self->nodes[own->after[a]].end);
    for (int i = 0; i < node->input_count && !node->op->is_view; i++)
        bring(self, node->inputs[i], device, books, &found);
    return found;
}

static int best_part(placer *self, int n) {
    const tg_mesh *mesh = &self->draft->mesh;
    int best = TG_NONE;
    double least = INFINITY;
    prospect found = {0};
    for (int part = 0; part < mesh->tp_group_count; part++) {
        int device = mesh->places[part].device;
        if (part == 0 || device != mesh->places[part - 1].device)
            found = prospect_on(self, n, device, false);
        double unhindered =
            (1 + CHARGE_FOR_DRIFT) * found.length + CHARGE_FOR_TRANSFERS * found.transfers;
        if (found.ready + unhindered >= least) continue;
        double cost =
            tg_first_opening(&self->workers[part], found.ready, found.length) + unhindered;
        if (cost >= least) continue;
        least = cost;
        best = part;
    }
    return best;
}

static void place(placer *self, int n) {
    placed_node *own = &self->nodes[n];
    int part = best_part(self, n);
    int device = tg_place_of(&self->draft->mesh, part).device;
    prospect found = prospect_on(self, n, device, true);
    own->start = found.ready;
    if (found.length > 0) {
        own->start = tg_first_opening(&self->workers[part], found.ready, found.length);
        tg_book(self->draft->arena, &self->workers[part], own->start, found.length);
    }
    own->end = own->start + found.length;
    own->part = part;
    for (int l = 0; l < own->led_count; l++) {
        placed_node *led = &self->nodes[own->led[l]];
        led->part = part;
        led->start = led->end = own->start;
    }
}

typedef struct {
    double key;
    int node;
} ranked;

/* Equal keys keep the nodes' order, so a node never comes before one that it follows. */
static int by_key(const void *a, const void *b) {
    const ranked *first = a;
    const ranked *second = b;
    if (first->key != second->key) return first->key < second->key ? -1 : 1;
    return first->node - second->node;
}

static void adopt_placement(const placer *self, ranked *ranks) {
    tg_draft *draft = self->draft;
    for (int n = 0; n < draft->node_count; n++) ranks[n] = (ranked){self->nodes[n].start, n};
    qsort(ranks, (size_t)draft->node_count, sizeof *ranks, by_key);
    tg_draft_node *sorted = TG_NEW(draft->arena, tg_draft_node, draft->node_count);
    for (int n = 0; n < draft->node_count; n++) {
        tg_draft_node *node = &sorted[n];
        *node = draft->nodes[ranks[n].node];
        node->first_tp_group = self->nodes[ranks[n].node].part;
        for (int v = node->first_output; v < node->first_output + node->output_count; v++) {
            draft->values[v].producer = n;
            draft->values[v].first_tp_group = node->first_tp_group;
        }
    }
    draft->nodes = sorted;
}

void tg_place_whole_nodes(tg_draft *draft) {
    size_t copies = (size_t)draft->value_count * (size_t)draft->mesh.machine->device_count;
    placer self = {.draft = draft,
                   .nodes = TG_NEW(draft->arena, placed_node, draft->node_count),
                   .workers = TG_NEW(draft->arena, tg_calendar, draft->mesh.tp_group_count),
                   .links = TG_NEW(draft->arena, tg_calendar, draft->plan->device_count),
                   .arrivals = TG_NEW(draft->arena, double, copies)};
    link_nodes(&self);
    find_leaders(&self);
    find_urgencies(&self);
    ranked *ranks = TG_NEW(draft->arena, ranked, draft->node_count);
    for (int n = 0; n < draft->node_count; n++) {
        self.nodes[n].part = TG_NONE;
        ranks[n] = (ranked){-self.nodes[n].urgency, n};
    }
    qsort(ranks, (size_t)draft->node_count, sizeof *ranks, by_key);
    for (int r = 0; r < draft->node_count; r++)
        if (!self.nodes[ranks[r].node].is_led) place(&self, ranks[r].node);
    adopt_placement(&self, ranks);
    draft->plan->is_task_parallel = true;
}
