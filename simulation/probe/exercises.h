/* Small training steps that between them use the common ops, at sizes from tiny to large. */
#ifndef TG_SIMULATION_PROBE_EXERCISES_H
#define TG_SIMULATION_PROBE_EXERCISES_H

#include <tilegrad/nn.h>

typedef struct tg_exercise {
    tg_module *(*make_model)(const struct tg_exercise *self);
    tg_tensor *(*loss)(const struct tg_exercise *self, tg_module *model, int64_t batch);
    int64_t batch; /* samples for each worker */
    int64_t width;
    int layers;
    tg_dtype dtype;
} tg_exercise;

/* The list ends with one that has no model. */
extern const tg_exercise tg_exercises[];

/* Records one plain product and one plain piece of vector work, and gives their results. The
 * exercises use those two ops at the widest range of sizes, so a core's rates are fitted to them.
 */
enum { TG_REFERENCE_OPS = 2 };
void tg_record_reference_ops(tg_tensor *results[TG_REFERENCE_OPS]);

#endif
