#include "scheduler/trace/device_classes.h"

#include "runtime/exec/estimate.h"
#include "runtime/platform/this_machine.h"

/* Given the first device of a class, that of the next class, or else the count of devices. Alike
 * devices are mostly neighbours, so the search for an earlier one goes backwards. */
static int next_class(const tg_machine *machine, int first) {
    for (int d = first + 1; d < machine->device_count; d++) {
        int earlier = d - 1;
        while (earlier >= 0 && !tg_are_alike(&machine->devices[earlier], &machine->devices[d]))
            earlier--;
        if (earlier < 0) return d;
    }
    return machine->device_count;
}

int tg_class_of_device(int device) {
    const tg_machine *machine = tg_this_machine();
    int c = 0;
    for (int first = 0;
         first < device && !tg_are_alike(&machine->devices[first], &machine->devices[device]); c++)
        first = next_class(machine, first);
    return c;
}

void tg_put_class_times(tg_text_buffer *text, const tg_plan *plan, const tg_plan_task *task) {
    const tg_machine *machine = tg_this_machine();
    if (next_class(machine, 0) == machine->device_count) return;
    for (int first = 0; first < machine->device_count; first = next_class(machine, first))
        tg_put_microseconds(text, first ? "," : ",\"class_us\":[",
                            tg_nanoseconds(tg_analytic_time(plan, task, first)));
    tg_put(text, "]");
}
