/* An op's account states the launches, operations, bytes and workspaces of a call on a GPU, and the
 * planner's costs rest on it. Linked into an emulated program, this file compares every call with
 * its account. It prints each kind of difference once, and makes the program fail when it ends. */
#include "runtime/exec/codelet.h"
#include "tools/counter/witness.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* An account may leave out a few scalars, and may round the rest. */
static const double SLACK_BYTES = 64, SLACK_SHARE = 0.02;

/* An account sees neither the data nor a call's run-time arguments, so it states the most that the
 * call can do. These are the shares of its stated bytes and launches that an op may leave undone,
 * over all its calls. In training, repeated ids touch fewer bytes. The op harness also ignores many
 * labels, and has empty slices and caches of keys. */
#ifdef AUDITS_OP_HARNESS
static const double MOST_UNTOUCHED = 0.4, MOST_UNLAUNCHED = 0.1;
#else
static const double MOST_UNTOUCHED = 0.1, MOST_UNLAUNCHED = 0;
#endif

typedef enum { IN_LAUNCHES, IN_OPERATIONS, IN_BYTES, IN_WORKSPACE, DIFFERENCE_COUNT } difference;

typedef struct {
    const tg_op *op;
    double stated_bytes, touched_bytes, stated_launches, launches;
    int64_t differences[DIFFERENCE_COUNT];
} op_record;

static TG_ARRAY(op_record) records;

/* The most that the worker's present kernel has asked for. */
static _Thread_local int64_t asked_for[TG_WORKSPACE_COUNT];

void *__real_tg_own_workspace(tg_workspace_use use, int64_t bytes);
void *__wrap_tg_own_workspace(tg_workspace_use use, int64_t bytes);
void *__wrap_tg_own_workspace(tg_workspace_use use, int64_t bytes) {
    const struct starpu_task *task = starpu_task_get_current();
    if (task && tg_submitted_of(task)) asked_for[use] = tg_max64(asked_for[use], bytes);
    return __real_tg_own_workspace(use, bytes);
}

static op_record *record_of(const tg_op *op) {
    for (size_t r = 0; r < records.count; r++)
        if (records.items[r].op == op) return &records.items[r];
    if (!TG_PUSH(records, (op_record){.op = op})) abort();
    return &records.items[records.count - 1];
}

static void print_kernel(const witnessed_kernel *kernel) {
    const tg_plan_call *call = kernel->calls;
    for (int k = 0; k < call->input_count + call->output_count; k++) {
        const tg_view *view = &call->operands[k].view;
        fprintf(stderr, "  %s %s", k < call->input_count ? "input" : "result",
                tg_dtype_name(view->dtype));
        for (int d = 0; d < view->rank; d++)
            fprintf(stderr, " %lld:%lld", (long long)view->dims[d], (long long)view->strides[d]);
        fputc('\n', stderr);
    }
    for (int i = 0; i < kernel->account.count; i++) {
        const tg_launch_account *stated = &kernel->account.launches[i];
        fprintf(stderr, "  stated: %lld x %s, %.0f bytes, %.0f operations\n",
                (long long)stated->repeats, stated->name, stated->bytes, stated->flops);
    }
    for (size_t i = 0; i < kernel->launch_count && i < TG_MOST_KINDS_OF_LAUNCH; i++)
        fprintf(stderr, "  seen: %.60s, %.0f bytes, %.0f operations\n", kernel->launches[i].name,
                kernel->launches[i].bytes, flops_of(&kernel->launches[i]));
}

static void note_difference(const witnessed_kernel *kernel, difference kind, double seen,
                            double stated) {
    static const char *const nouns[] = {"launches", "operations in products", "bytes",
                                        "bytes of workspace"};
    if (record_of(kernel->calls->op)->differences[kind]++ > 0) return;
    fprintf(stderr, "audit: a call of %s has %.0f %s, and its account states %.0f\n",
            kernel->calls->op->name, seen, nouns[kind], stated);
    print_kernel(kernel);
}

static void audit(const witnessed_kernel *kernel) {
    double stated_bytes = 0, stated_flops = 0, touched_bytes = 0, seen_flops = 0;
    for (int i = 0; i < kernel->account.count; i++) {
        const tg_launch_account *stated = &kernel->account.launches[i];
        stated_bytes += (double)stated->repeats * stated->bytes;
        if (stated->work != TG_VECTOR_WORK && !stated->is_attention)
            stated_flops += (double)stated->repeats * stated->flops;
    }
    for (size_t i = 0; i < kernel->launch_count; i++) {
        touched_bytes += kernel->launches[i].bytes;
        seen_flops += flops_of(&kernel->launches[i]);
    }
    double launches = (double)kernel->launch_count;
    double stated_launches = (double)launches_in(&kernel->account);
    if (launches > stated_launches || (launches < stated_launches && MOST_UNLAUNCHED == 0))
        note_difference(kernel, IN_LAUNCHES, launches, stated_launches);
    /* The emulator knows the operations of cuBLASLt's products alone. */
    if (seen_flops > 0 && fabs(seen_flops - stated_flops) > 1e-9 * seen_flops)
        note_difference(kernel, IN_OPERATIONS, seen_flops, stated_flops);
    if (touched_bytes > (1 + SLACK_SHARE) * stated_bytes + SLACK_BYTES * launches)
        note_difference(kernel, IN_BYTES, touched_bytes, stated_bytes);
    /* A workspace beyond the account's would be allocated outside the limit on memory. */
    for (int use = 0; use < TG_WORKSPACE_COUNT; use++) {
        int64_t stated = kernel->account.workspace_bytes[use];
        if (asked_for[use] > (stated > 0 ? tg_size_class(stated) : 0))
            note_difference(kernel, IN_WORKSPACE, (double)asked_for[use], (double)stated);
        asked_for[use] = 0;
    }
    op_record *record = record_of(kernel->calls->op);
    record->stated_bytes += fmax(stated_bytes - SLACK_BYTES * launches, 0);
    record->touched_bytes += touched_bytes;
    record->stated_launches += stated_launches;
    record->launches += launches;
}

__attribute__((constructor)) static void begin_audit(void) {
    emulated_measure_launches();
    start_witnessing((witness){.kernel_ran = audit});
}

__attribute__((destructor)) static void end_audit(void) {
    bool passes = records.count > 0;
    if (!passes) fputs("audit: no call ran on a GPU\n", stderr);
    for (const op_record *r = records.items; r < records.items + records.count; r++) {
        for (int kind = 0; kind < DIFFERENCE_COUNT; kind++) passes &= r->differences[kind] == 0;
        if (r->touched_bytes >= (1 - MOST_UNTOUCHED) * r->stated_bytes &&
            r->launches >= (1 - MOST_UNLAUNCHED) * r->stated_launches)
            continue;
        fprintf(stderr,
                "audit: the calls of %s touch %.0f bytes in %.0f launches, and their accounts "
                "state %.0f in %.0f\n",
                r->op->name, r->touched_bytes, r->launches, r->stated_bytes, r->stated_launches);
        passes = false;
    }
    fflush(NULL);
    if (!passes) _exit(EXIT_FAILURE);
}
