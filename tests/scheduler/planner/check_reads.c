/* Runs a plan with marks in place of numbers: a call marks each byte that it writes with its own
 * identity and the byte's position in the result. The lowered calls are run first, each buffer in a
 * memory of its own. Then the plan's tasks are run in their slots and scratch memory, and every
 * call must read the same marks as it did the first time. */
#include "runtime/ir/spread.h"
#include "tests/scheduler/planner/checker.h"
#include "tests/scheduler/planner/lowered.h"

#include <string.h>

enum { UNWRITTEN = 0, MOST_OPERANDS = TG_MAX_INPUTS + TG_MAX_OUTPUTS };

typedef struct {
    uint32_t *marks; /* one for each byte */
    int64_t bytes;
} memory;

typedef struct {
    const tg_plan *plan;
    const lowered_plan *lowered;
    tg_arena arena;
    memory *buffers;
    uint64_t (*digests)[MOST_OPERANDS]; /* of the marks that each lowered call has read */
    memory *slots;
    memory scratch;
    bool *has_run; /* by lowered call */
} runner;

static uint32_t mark_of(int writer, int result, int64_t position) {
    uint64_t identity = ((uint64_t)writer << 24 | (uint64_t)result) * 0x9E3779B97F4A7C15;
    return (uint32_t)((identity >> 32) + (uint64_t)position) | 1U << 31;
}

/* `input` is a stored value whose tile it starts with, or TG_NONE. */
static memory new_memory(runner *self, int64_t bytes, int input, int tile) {
    memory made = {TG_NEW(&self->arena, uint32_t, bytes), bytes};
    for (int64_t at = 0; at < bytes && input != TG_NONE; at++)
        made.marks[at] = mark_of(-1 - input, tile, at);
    return made;
}

static void erase(memory erased, int64_t bytes) {
    memset(erased.marks, UNWRITTEN, (size_t)tg_min64(bytes, erased.bytes) * sizeof(uint32_t));
}

/* Goes through an operand's bytes in row-major order, a contiguous stretch at a time. */
typedef struct {
    const tg_plan_operand *operand;
    int outer_rank;
    int64_t length;   /* of each stretch */
    int64_t position; /* of the stretch at hand among the operand's bytes */
} walk;

static walk begin_walk(const tg_plan_operand *operand) {
    const tg_view *view = &operand->view;
    int rank = view->rank;
    int64_t count = 1;
    while (rank > 0 && view->strides[rank - 1] == count) count *= view->dims[--rank];
    return (walk){operand, rank, count * (int64_t)tg_dtype_size(view->dtype), 0};
}

static bool has_stretch(const walk *at) {
    const tg_view *view = &at->operand->view;
    return at->position < tg_view_count(view) * (int64_t)tg_dtype_size(view->dtype);
}

/* NULL if it is not all within the memory. */
static uint32_t *stretch_in(memory where, const walk *at) {
    const tg_view *view = &at->operand->view;
    int64_t elements = 0;
    int64_t index = at->position / at->length;
    for (int d = at->outer_rank - 1; d >= 0; index /= view->dims[d--])
        elements += index % view->dims[d] * view->strides[d];
    int64_t offset = at->operand->offset + elements * (int64_t)tg_dtype_size(view->dtype);
    return offset >= 0 && offset + at->length <= where.bytes ? where.marks + offset : NULL;
}

static const char *read_marks(memory from, const tg_plan_operand *operand, uint64_t *digest) {
    uint64_t sum = 0;
    bool is_unwritten = false;
    for (walk at = begin_walk(operand); has_stretch(&at); at.position += at.length) {
        const uint32_t *marks = stretch_in(from, &at);
        if (!marks) return "reads outside its memory";
        for (int64_t i = 0; i < at.length; i++) {
            is_unwritten |= marks[i] == UNWRITTEN;
            sum += marks[i] * (uint64_t)(at.position + i + 1);
        }
    }
    *digest = sum;
    return is_unwritten ? "reads bytes that nothing has written" : NULL;
}

static const char *mark_operand(memory to, const tg_plan_operand *operand, int writer, int result) {
    for (walk at = begin_walk(operand); has_stretch(&at); at.position += at.length) {
        uint32_t *marks = stretch_in(to, &at);
        if (!marks) return "writes outside its memory";
        for (int64_t i = 0; i < at.length; i++) marks[i] = mark_of(writer, result, at.position + i);
    }
    return NULL;
}

/* The parts of a spread call run at once. So each must still find its own marks after the others
 * have written theirs. */
static const char *write_marks(memory to, const tg_plan_call *call, int writer, int k) {
    tg_call_part room;
    for (int part = 0; part < tg_part_count(call); part++) {
        const char *problem = mark_operand(to, &tg_part_of_call(call, part, &room)->operands[k],
                                           writer, k + part * MOST_OPERANDS);
        if (problem) return problem;
    }
    for (int part = 0; part < tg_part_count(call) && call->spread; part++)
        for (walk at = begin_walk(&tg_part_of_call(call, part, &room)->operands[k]);
             has_stretch(&at); at.position += at.length)
            for (int64_t i = 0; i < at.length; i++)
                if (stretch_in(to, &at)[i] !=
                    mark_of(writer, k + part * MOST_OPERANDS, at.position + i))
                    return "has two parts that write the same bytes";
    return NULL;
}

static bool is_read(const tg_plan_call *call, int k) {
    return call->operands[k].access != TG_NO_DATA &&
           (k < call->input_count || call->accumulate[k - call->input_count]);
}

static bool is_written(const tg_plan_call *call, int k) {
    return call->operands[k].access != TG_NO_DATA && k >= call->input_count;
}

static const char *run_lowered_calls(runner *self) {
    const lowered_plan *lowered = self->lowered;
    for (int b = 0; b < lowered->buffer_count; b++) {
        const tg_draft_buffer *buffer = &lowered->buffers[b];
        self->buffers[b] = new_memory(self, buffer->bytes, buffer->input, buffer->tile);
    }
    for (int c = 0; c < lowered->call_count; c++) {
        const tg_plan_call *call = &lowered->calls[c];
        for (int k = 0; k < operand_count(call); k++) {
            const tg_plan_operand *operand = &call->operands[k];
            const char *problem = NULL;
            if (is_read(call, k))
                problem = read_marks(self->buffers[operand->access], operand, &self->digests[c][k]);
            if (is_written(call, k) && !problem)
                problem = write_marks(self->buffers[operand->access], call, c, k);
            if (problem) return fault("lowered call %d (%s) %s", c, call->op->name, problem);
        }
    }
    return NULL;
}

static memory memory_of(const runner *self, const tg_plan_task *task, int access) {
    return access == TG_IN_SCRATCH
               ? (memory){self->scratch.marks, tg_min64(task->scratch_bytes, self->scratch.bytes)}
               : self->slots[task->accesses[access].slot];
}

static const char *read_operands(runner *self, const tg_plan_task *task, const tg_plan_call *call) {
    int number = lowered_number_of(self->lowered, call);
    if (self->has_run[number]) return "runs twice";
    self->has_run[number] = true;
    for (int k = 0; k < operand_count(call); k++) {
        if (!is_read(call, k)) continue;
        const tg_plan_operand *operand = &call->operands[k];
        uint64_t digest = 0;
        const char *problem = read_marks(memory_of(self, task, operand->access), operand, &digest);
        if (problem) return problem;
        if (digest != self->digests[number][k]) return "reads bytes from the wrong write";
    }
    return NULL;
}

static const char *write_results(runner *self, const tg_plan_task *task, const tg_plan_call *call) {
    for (int k = 0; k < operand_count(call); k++) {
        if (!is_written(call, k)) continue;
        const tg_plan_operand *operand = &call->operands[k];
        if (operand->access != TG_IN_SCRATCH && !(task->accesses[operand->access].mode & TG_WRITE))
            return "writes a slot that its task may only read";
        const char *problem = write_marks(memory_of(self, task, operand->access), call,
                                          lowered_number_of(self->lowered, call), k);
        if (problem) return problem;
    }
    return NULL;
}

/* The calls that share a launch all read before any of them writes. */
static const char *run_task(runner *self, const tg_plan_task *task) {
    const tg_plan_call *calls = self->plan->calls;
    erase(self->scratch, task->scratch_bytes);
    for (const tg_plan_access *a = task->accesses; a < task->accesses + task->access_count; a++)
        if (!(a->mode & TG_READ)) erase(self->slots[a->slot], INT64_MAX);
    for (int c = task->first_call; c < task->first_call + task->call_count; c++) {
        const char *problem = read_operands(self, task, &calls[c]);
        if (last_in_launch(self->plan, c) == c)
            for (int w = c - calls[c].place_in_launch; w <= c && !problem; w++)
                problem = write_results(self, task, &calls[w]);
        if (problem) return fault("call %d (%s) %s", c, calls[c].op->name, problem);
    }
    return NULL;
}

static bool has_same_marks(memory expected, memory actual) {
    for (int64_t at = 0; at < expected.bytes; at++)
        if (at >= actual.bytes || actual.marks[at] != expected.marks[at] ||
            actual.marks[at] == UNWRITTEN)
            return false;
    return true;
}

static const char *run_tasks(runner *self) {
    const tg_plan *plan = self->plan;
    self->scratch = new_memory(
        self, tg_max64(plan->scratch_bytes[TG_DEVICE_CPU], plan->scratch_bytes[TG_DEVICE_CUDA]),
        TG_NONE, 0);
    for (int s = 0; s < plan->slot_count; s++)
        self->slots[s] =
            new_memory(self, plan->slots[s].bytes, plan->slots[s].input, plan->slots[s].tile);
    for (int t = 0; t < plan->task_count; t++) {
        const char *found = run_task(self, &plan->tasks[t]);
        if (found) return found;
    }
    for (int c = 0; c < self->lowered->call_count; c++)
        if (!self->has_run[c]) return fault("lowered call %d is in no task", c);
    for (int o = 0; o < plan->output_count; o++)
        for (int64_t tile = 0; tile < tg_tile_count(&plan->outputs[o].tiling); tile++) {
            int b = self->lowered->output_buffers[o][tile];
            if (b != TG_NO_DATA &&
                !has_same_marks(self->buffers[b], self->slots[plan->outputs[o].slots[tile]]))
                return fault("output %d ends with the wrong bytes", o);
        }
    return NULL;
}

const char *check_reads(const tg_plan *plan) {
    runner self = {.plan = plan, .lowered = lowered_plan_of(plan)};
    self.buffers = TG_NEW(&self.arena, memory, self.lowered->buffer_count);
    self.digests =
        tg_arena_alloc(&self.arena, (size_t)self.lowered->call_count, sizeof *self.digests);
    self.slots = TG_NEW(&self.arena, memory, plan->slot_count);
    self.has_run = TG_NEW(&self.arena, bool, self.lowered->call_count);
    const char *found = run_lowered_calls(&self);
    if (!found) found = run_tasks(&self);
    tg_arena_free(&self.arena);
    return found;
}
