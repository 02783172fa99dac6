/* Tells which tile each simulated copy carries. StarPU knows the handle only as it decides on a
 * copy, and another thread moves the bytes later, in the order in which a link's copies began. */
#include "simulation/simgrid/world.h"

#include "runtime/memory/tile_interface.h"
#include "simulation/simgrid/redirect.h"

#include <simgrid/actor.h>
#include <stdlib.h>

struct _starpu_data_replicate;
struct _starpu_data_request;
int _starpu_driver_copy_data_1_to_1(starpu_data_handle_t handle,
                                    struct _starpu_data_replicate *from,
                                    struct _starpu_data_replicate *to, unsigned skips_content,
                                    struct _starpu_data_request *request, int may_allocate,
                                    enum starpu_is_prefetch prefetch);

REDIRECT(_starpu_driver_copy_data_1_to_1);

/* A thread may sleep before its copy begins, or first copy another tile to make room. */
typedef struct decision {
    sg_actor_t thread;
    starpu_data_handle_t handle;
    struct decision *earlier;
} decision;

typedef struct queued {
    tg_content content;
    struct queued *next;
} queued;

typedef struct {
    queued *first;
    queued *last;
    bool has_lost_count; /* memory ran out, so later copies would get the names of others */
} link_queue;

static struct {
    decision *latest;
    link_queue links[STARPU_MAXNODES][STARPU_MAXNODES];
} copies;

int INSTEAD_OF(_starpu_driver_copy_data_1_to_1)(
    starpu_data_handle_t handle, struct _starpu_data_replicate *from,
    struct _starpu_data_replicate *to, unsigned skips_content, struct _starpu_data_request *request,
    int may_allocate, enum starpu_is_prefetch prefetch) {
    decision own = {sg_actor_self(), handle, copies.latest};
    copies.latest = &own;
    int result = ORIGINAL(_starpu_driver_copy_data_1_to_1)(handle, from, to, skips_content, request,
                                                           may_allocate, prefetch);
    decision **link = &copies.latest;
    while (*link != &own) link = &(*link)->earlier;
    *link = own.earlier;
    return result;
}

void tg_queue_copied_tile(unsigned from, unsigned to) {
    const decision *own = copies.latest;
    while (own && own->thread != sg_actor_self()) own = own->earlier;
    link_queue *link = &copies.links[from][to];
    queued *copy = link->has_lost_count ? NULL : malloc(sizeof *copy);
    link->has_lost_count = !copy;
    if (!copy) return;
    *copy = (queued){own ? tg_content_in(own->handle) : TG_NO_CONTENT, NULL};
    *(link->first ? &link->last->next : &link->first) = copy;
    link->last = copy;
}

tg_content tg_next_copied_tile(unsigned from, unsigned to) {
    queued *copy = copies.links[from][to].first;
    if (!copy) return TG_NO_CONTENT;
    tg_content content = copy->content;
    copies.links[from][to].first = copy->next;
    free(copy);
    return content;
}
