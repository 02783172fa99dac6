/* Writes a plan's placement, with a task on each line so that a person can move and edit them. */
#include "runtime/api/prepared.h"
#include "runtime/platform/this_machine.h"
#include "scheduler/placement/file.h"
#include "scheduler/report/document.h"

#include <tilegrad/ranks.h>

static void put_workers(tg_text_buffer *text) {
    const tg_machine *machine = tg_this_machine();
    const char *before = ",\n\"workers\": [";
    for (int d = 0; d < machine->device_count; d++)
        for (int w = 0; w < machine->devices[d].workers; w++, before = ", ")
            tg_put_string(text, before, tg_worker_name(&machine->devices[d], w).text);
    tg_put(text, "]");
}

/* A task that is planned for any worker gets the first, as under the policy `pinned`. */
static void put_task(tg_text_buffer *text, const tg_plan *plan, const tg_plan_task *task) {
    const tg_device *device = &tg_this_machine()->devices[task->device];
    tg_put_integer(text, task == plan->tasks ? "\n{\"task\": " : ",\n{\"task\": ", task->number);
    tg_put_string(
        text, ", \"worker\": ", tg_worker_name(device, task->worker < 0 ? 0 : task->worker).text);
    tg_put_string(text, ", \"name\": ", task->name);
    tg_put_string(text, ", \"tile\": ", tg_main_tile_name(plan, task).text);
    tg_put(text, "}");
}

static tg_status write_text(const tg_text_buffer *text, const char *path) {
    if (text->failed) return tg_raise_out_of_memory();
    FILE *out = tg_open_result(path, TG_OUTPUT_PLACEMENT);
    if (!out) return tg_latest_error();
    fwrite(text->bytes, 1, text->length, out);
    return tg_close_result(out, path);
}

tg_status tg_plan_save_placement(const tg_prepared_plan *prepared, const char *path) {
    if (!prepared || !path)
        return tg_raise(TG_ERROR_ARGUMENT, "plan_save_placement: needs a plan and a path");
    if (tg_this_rank() > 0) return TG_OK;
    const tg_plan *plan = prepared->plan;
    tg_text_buffer text = {0};
    tg_put_integer(&text,
                   "{\"format\": \"" TG_PLACEMENT_FORMAT "\", \"version\": ", TG_PLACEMENT_VERSION);
    tg_put_string(&text, ", \"plan\": ", tg_plan_name(plan).text);
    put_workers(&text);
    tg_put(&text, ",\n\"tasks\": [");
    for (int t = 0; t < plan->task_count; t++) put_task(&text, plan, &plan->tasks[t]);
    tg_put(&text, "\n]}\n");
    tg_status status = write_text(&text, path);
    free(text.bytes);
    return status;
}
