/* Attention on a GPU: offers a call to each of the paths in paths.h, until one takes it. */
#include "ops/attention/paths.h"
#include "ops/attention/strips.h"

static bool has_launched(tg_attention_outcome outcome, tg_fast_path path) {
    if (outcome == TG_ATTENTION_LAUNCHED) tg_note_taken(path);
    return outcome == TG_ATTENTION_LAUNCHED;
}

static bool attend(const tg_call *call) {
    tg_attention_problem p;
    tg_describe_attention(call, &p);
    if (tg_suits_cudnn(call, &p)) {
        tg_attention_outcome outcome = tg_cudnn_attention(call, &p);
        if (outcome != TG_ATTENTION_DECLINED) return has_launched(outcome, tg_cudnn_path_of(&p));
    }
    if (tg_suits_flash(call, &p)) {
        tg_attention_outcome outcome =
            p.is_gradient ? tg_flash_backward(call, &p) : tg_flash_forward(call, &p);
        if (outcome != TG_ATTENTION_DECLINED)
            return has_launched(outcome, TG_TENSOR_CORE_ATTENTION);
    }
    tg_launcher launcher = tg_cuda_launcher(call);
    return tg_attend_in_strips(&launcher, &p, {tg_weigh_strip, tg_multiply_packed_strip});
}

bool tg_attention_cuda(const tg_call *call) {
    return attend(call);
}

bool tg_attention_gradient_cuda(const tg_call *call) {
    return attend(call);
}
