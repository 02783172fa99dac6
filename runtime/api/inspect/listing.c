/* Counting and listing what a prepared plan holds. */
#include "runtime/api/inspect/text.h"
#include "runtime/api/prepared.h"

#include <inttypes.h>

static bool is_plan(const char *name, const tg_prepared_plan *plan) {
    if (!plan) tg_raise(TG_ERROR_ARGUMENT, "%s: the plan is NULL", name);
    return plan != NULL;
}

int64_t tg_plan_count(const tg_prepared_plan *plan, tg_plan_key key) {
    if (!is_plan("plan_count", plan)) return 0;
    int64_t bytes = 0;
    switch (key) {
    case TG_PLAN_TASKS: return plan->plan->task_count;
    case TG_PLAN_KERNELS: return plan->plan->call_count;
    case TG_PLAN_BUFFERS: return (int64_t)plan->buffer_bytes.count;
    case TG_PLAN_PEAK_BYTES:
        for (int d = 0; d < plan->plan->device_count; d++) bytes += plan->plan->peak_bytes[d];
        return bytes + plan->plan->offloaded_bytes;
    }
    tg_raise(TG_ERROR_ARGUMENT, "plan_count: there is no key %d", (int)key);
    return 0;
}

static bool has_item(const char *name, const tg_prepared_plan *plan, tg_plan_key key,
                     int64_t index) {
    if (!is_plan(name, plan)) return false;
    if (index >= 0 && index < tg_plan_count(plan, key)) return true;
    tg_raise(TG_ERROR_ARGUMENT, "%s: the index is %" PRId64 ", and the plan has %" PRId64, name,
             index, tg_plan_count(plan, key));
    return false;
}

static const char *copy_into_scope(const char *text) {
    tg_writer writer;
    if (!tg_writer_open(&writer)) return "";
    fputs(text, writer.stream);
    return tg_writer_close(&writer);
}

const char *tg_plan_task_name(const tg_prepared_plan *plan, int64_t index) {
    if (!has_item("plan_task_name", plan, TG_PLAN_TASKS, index)) return "";
    return copy_into_scope(plan->plan->tasks[index].name);
}

const char *tg_plan_kernel_name(const tg_prepared_plan *plan, int64_t index) {
    if (!has_item("plan_kernel_name", plan, TG_PLAN_KERNELS, index)) return "";
    const tg_plan_call *call = &plan->plan->calls[index];
    return copy_into_scope(tg_label_of(call->op, call->attrs).text);
}

int64_t tg_plan_buffer_bytes(const tg_prepared_plan *plan, int64_t index) {
    if (!has_item("plan_buffer_bytes", plan, TG_PLAN_BUFFERS, index)) return 0;
    return plan->buffer_bytes.items[index];
}

static void write_kernel(FILE *stream, const tg_plan_call *call) {
    fprintf(stream, "  %s:", tg_label_of(call->op, call->attrs).text);
    for (int k = 0; k < call->input_count + call->output_count; k++) {
        const tg_view *view = &call->operands[k].view;
        tg_type type = {{.rank = view->rank}, view->dtype};
        for (int d = 0; d < view->rank; d++) type.shape.dims[d] = view->dims[d];
        fputs(k == call->input_count ? " -> " : k > 0 ? ", " : " ", stream);
        tg_write_type(stream, &type);
    }
    fputc('\n', stream);
}

const char *tg_format_plan(const tg_prepared_plan *plan) {
    tg_writer writer;
    if (!is_plan("format_plan", plan) || !tg_writer_open(&writer)) return "";
    const tg_plan *planned = plan->plan;
    fprintf(writer.stream, "tasks: %d, kernels: %d, intermediate buffers: %zu\n",
            planned->task_count, planned->call_count, plan->buffer_bytes.count);
    for (int t = 0; t < planned->task_count; t++) {
        const tg_plan_task *task = &planned->tasks[t];
        fprintf(writer.stream, "task %d on device %d\n", t, task->device);
        for (int c = 0; c < task->call_count; c++)
            write_kernel(writer.stream, &planned->calls[task->first_call + c]);
    }
    for (size_t b = 0; b < plan->buffer_bytes.count; b++)
        fprintf(writer.stream, "buffer %zu: %" PRId64 " bytes\n", b, plan->buffer_bytes.items[b]);
    return tg_writer_close(&writer);
}
