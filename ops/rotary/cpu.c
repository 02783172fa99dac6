/* Rotary position embedding on the CPU. Element i of a row is paired with element i + P, so both
 * halves of the rotated part are read as contiguous vectors. */
#include "ops/blocks.h"
#include "ops/rotary/rotary.h"

#include <string.h>

#define UNCHANGED(x) (x)

/* The result may be x's own memory, which is safe pair by pair. */
#define DEFINE_TURN(name, stored, real, widen, narrow)                                             \
    static void name(void *const *first, const tg_loop *loop, int64_t half, int64_t rest,          \
                     int sign) {                                                                   \
        for (int64_t r = 0; r < tg_loop_length(loop); r++) {                                       \
            const stored *x = ROW(stored, TG_ROTARY_X);                                            \
            const real *cosines = ROW(real, TG_ROTARY_COSINES);                                    \
            const real *sines = ROW(real, TG_ROTARY_SINES);                                        \
            stored *y = ROW(stored, TG_ROTARY_RESULT);                                             \
            _Pragma("omp simd") for (int64_t i = 0; i < half; i++) {                               \
                real a = widen(x[i]);                                                              \
                real b = widen(x[half + i]);                                                       \
                real sine = (real)sign * sines[i];                                                 \
                y[i] = narrow(a * cosines[i] - b * sine);                                          \
                y[half + i] = narrow(b * cosines[i] + a * sine);                                   \
            }                                                                                      \
            if (rest > 0 && y != x) memcpy(y + 2 * half, x + 2 * half, (size_t)rest * sizeof *x);  \
        }                                                                                          \
    }
#define ROW(type, view) ((type *)first[view] + r * tg_loop_step(loop, view))
DEFINE_TURN(turn_f32, float, float, UNCHANGED, UNCHANGED)
DEFINE_TURN(turn_f64, double, double, UNCHANGED, UNCHANGED)
DEFINE_TURN(turn_bf16, uint16_t, float, tg_bf16_to_float, tg_float_to_bf16)

TG_CPU_KERNEL(rotary) {
    const tg_view *views[] = {call->outputs, &call->inputs[0], &call->inputs[1], &call->inputs[2]};
    tg_dtype dtype = call->outputs[0].dtype;
    int sign = ((const tg_rotary_attrs *)call->attrs)->turns_back ? -1 : 1;
    int64_t half = tg_rotary_pairs(call), rest = tg_rotary_rest(call);
    tg_loop loop;
    tg_rotary_rows(call, &loop);
    tg_loop_row outer = {{0}, {0}};
    do {
        void *first[TG_ROTARY_VIEWS];
        for (int v = 0; v < TG_ROTARY_VIEWS; v++) first[v] = tg_element(views[v], outer.offsets[v]);
        if (dtype == TG_F32) turn_f32(first, &loop, half, rest, sign);
        if (dtype == TG_F64) turn_f64(first, &loop, half, rest, sign);
        if (dtype == TG_BF16) turn_bf16(first, &loop, half, rest, sign);
    } while (tg_loop_next(&loop, &outer));
    return true;
}
