/* How an op's public function appends a node to the graph. */
#ifndef TG_RUNTIME_API_RECORD_H
#define TG_RUNTIME_API_RECORD_H

#include "runtime/graph/thread.h"

typedef struct {
    const tg_op *op;
    const char *name; /* for messages; the op's own if NULL */
    const void *attrs;
    int arg_count;
    const tg_arg *args;
    int input_count;
    tg_tensor *inputs[TG_MAX_INPUTS];
    /* The results' types, as far as the op's shape rule does not work them out. */
    int output_count; /* 0 means 1 */
    tg_type outputs[TG_MAX_OUTPUTS];
} tg_request;

/* Returns the first result, and puts them all into `results` unless that is NULL. After a failure
 * each is an error tensor. */
tg_tensor *tg_record(const tg_request *request, tg_tensor **results);

/* Whether an op recorded now could later be asked for its gradient with respect to this input. */
bool tg_is_tracked(tg_tensor *input);

#endif
