#include "runtime/op.h"

#include <stdio.h>

void tg_describe_op(const tg_op *op, const void *attrs, char *text, size_t size) {
    snprintf(text, size, "%s", op->name);
    if (op->describe) op->describe(attrs, text, size);
}
