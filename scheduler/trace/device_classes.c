#include "scheduler/trace/device_classes.h"

#include "runtime/exec/estimate.h"
#include "runtime/platform/this_machine.h"

/* Fills in the first device of each class, and returns how many classes there are. */
static int list_classes(int firsts[TG_MAX_DEVICES]) {
    const tg_machine *machine = tg_this_machine();
    int count = 0;
    for (int d = 0; d < machine->device_count; d++) {
        int c = 0;
        while (c < count && !tg_are_alike(&machine->devices[firsts[c]], &machine->devices[d])) c++;
        if (c == count) firsts[count++] = d;
    }
    return count;
}

int tg_class_of_device(int device) {
    const tg_device *devices = tg_this_machine()->devices;
    int firsts[TG_MAX_DEVICES];
    int count = list_classes(firsts);
    int c = 0;
    while (c + 1 < count && !tg_are_alike(&devices[firsts[c]], &devices[device])) c++;
    return c;
}

void tg_put_class_times(tg_text_buffer *text, const tg_plan *plan, const tg_plan_task *task) {
    int firsts[TG_MAX_DEVICES];
    int count = list_classes(firsts);
    if (count < 2) return;
    for (int c = 0; c < count; c++)
        tg_put_microseconds(text, c ? "," : ",\"class_us\":[",
                            tg_nanoseconds(tg_analytic_time(plan, task, firsts[c])));
    tg_put(text, "]");
}
