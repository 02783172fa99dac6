#include "ops/attention/fused.h"

#include <stdlib.h>
#include <string.h>

static bool is_on;

bool tg_read_attention_switch(void) {
    const char *value = getenv("TILEGRAD_CUDNN_ATTENTION");
    is_on = value && strcmp(value, "1") == 0;
    if (is_on || !value || !*value || strcmp(value, "0") == 0) return true;
    tg_raise(TG_ERROR_ARGUMENT, "TILEGRAD_CUDNN_ATTENTION is \"%s\"; it takes 0 or 1", value);
    return false;
}

bool tg_wants_fused_attention(void) {
    return is_on;
}
