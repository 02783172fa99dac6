/* A copy moves at the least of its shares of the links on its route. */
#include "scheduler/planner/forecast/links.h"

#include <math.h>

enum { PCIE, PORT, BRIDGE, NVLINK, KINDS_OF_LINK };
enum { UP, DOWN }; /* away from a GPU, and towards one */
enum { LONGEST_ROUTE = 6 };

typedef struct {
    int copy;
    double bytes_left;
    double rate;
    int hop_count;
    struct {
        int *sharers; /* the count of copies on that link */
        double rate;
    } hops[LONGEST_ROUTE];
} flow;

struct tg_links {
    const tg_machine *machine;
    int sharers[KINDS_OF_LINK][TG_MAX_OWN_DEVICES][2];
    int flow_count;
    flow *flows;
    double now; /* at which the flows had their `bytes_left` */
    /* The flow that ends next, and when. They and the flows' rates hold only while `is_settled`. */
    int next;
    double next_end;
    bool is_settled;
};

tg_links *tg_links_new(tg_arena *arena, const tg_machine *machine) {
    tg_links *self = TG_NEW(arena, tg_links, 1);
    int memories = machine->device_count + 1;
    self->flows = TG_NEW(arena, flow, memories * memories);
    self->machine = machine;
    return self;
}

static void cross(tg_links *self, flow *copy, int kind, int number, int direction, double rate) {
    copy->hops[copy->hop_count].sharers = &self->sharers[kind][number][direction];
    copy->hops[copy->hop_count++].rate = rate;
    self->sharers[kind][number][direction]++;
}

/* Adds the half of a route that lies at one GPU. `other` is the GPU at the far end, or NULL. */
static void add_way(tg_links *self, flow *copy, const tg_device *gpu, const tg_device *other,
                    int direction) {
    const tg_wiring *own = &gpu->wiring;
    int number = (int)(gpu - self->machine->devices);
    if (other && own->nvlink_rate > 0 && other->wiring.nvlink_rate > 0) {
        cross(self, copy, NVLINK, number, direction, own->nvlink_rate);
        return;
    }
    cross(self, copy, PCIE, number, direction, own->pcie_rate);
    if (other && other->wiring.port == own->port) return;
    cross(self, copy, PORT, own->port, direction, own->port_rate);
    cross(self, copy, BRIDGE, 0, direction, own->bridge_rate);
}

static void settle(tg_links *self) {
    if (self->is_settled) return;
    self->is_settled = true;
    self->next_end = INFINITY;
    for (flow *copy = self->flows; copy < self->flows + self->flow_count; copy++) {
        copy->rate = INFINITY;
        for (int h = 0; h < copy->hop_count; h++) {
            double share = copy->hops[h].rate / *copy->hops[h].sharers;
            if (share < copy->rate) copy->rate = share;
        }
        double end = self->now + (copy->bytes_left > 0 ? copy->bytes_left / copy->rate : 0);
        if (end >= self->next_end) continue;
        self->next_end = end;
        self->next = (int)(copy - self->flows);
    }
}

/* Brings the flows up to this time, before one begins or ends. */
static void advance(tg_links *self, double now) {
    if (now > self->now) {
        settle(self);
        for (flow *copy = self->flows; copy < self->flows + self->flow_count; copy++)
            copy->bytes_left -= (now - self->now) * copy->rate;
        self->now = now;
    }
    self->is_settled = false;
}

void tg_links_begin(tg_links *self, double now, int copy, int from, int to, double bytes) {
    advance(self, now);
    const tg_device *source = from == TG_HOST_MEMORY ? NULL : &self->machine->devices[from - 1];
    const tg_device *target = to == TG_HOST_MEMORY ? NULL : &self->machine->devices[to - 1];
    flow *begun = &self->flows[self->flow_count++];
    *begun = (flow){.copy = copy, .bytes_left = bytes};
    if (source) add_way(self, begun, source, target, UP);
    if (target) add_way(self, begun, target, source, DOWN);
    /* The fixed time of a copy counts as the bytes that its first link would move meanwhile. */
    const tg_device *gpu = source ? source : target;
    if (gpu) begun->bytes_left += gpu->kernel_time * begun->hops[0].rate;
}

double tg_links_next_end(tg_links *self) {
    settle(self);
    return self->next_end;
}

int tg_links_end(tg_links *self) {
    advance(self, tg_links_next_end(self));
    flow *ended = &self->flows[self->next];
    int copy = ended->copy;
    for (int h = 0; h < ended->hop_count; h++) --*ended->hops[h].sharers;
    *ended = self->flows[--self->flow_count];
    return copy;
}
