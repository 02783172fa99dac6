/* From splits to the bounds of their tiles, and to the parts that get those tiles. */
#include "scheduler/planner/core/splits.h"

#include <math.h>

/* Deals whole grains to the groups, so that the group that takes longest finishes as soon as it
 * can. Every member gets at least one grain. */
static void share_by_speed(tg_split split, int64_t grains, int64_t *shares) {
    double total_speed = 0;
    for (int t = 0; t < split.tp_groups; t++) total_speed += split.speeds[t];
    double spare = (double)(grains - (int64_t)split.tp_groups * split.members);
    for (int t = 0; t < split.tp_groups; t++) {
        /* Start too low rather than too high, so that every group can have one grain for each
         * member. The next loop deals out the rest. */
        shares[t] = tg_max64(split.members, (int64_t)floor(spare * split.speeds[t] / total_speed));
        grains -= shares[t];
    }
    for (; grains > 0; grains--) {
        int best = 0;
        for (int t = 1; t < split.tp_groups; t++)
            if ((double)(shares[t] + 1) / split.speeds[t] <
                (double)(shares[best] + 1) / split.speeds[best])
                best = t;
        shares[best]++;
    }
}

tg_bounds tg_bounds_of_split(tg_arena *arena, tg_split split, int64_t extent) {
    tg_bounds bounds = tg_bounds_of_cut(arena, tg_cut_of(split), extent);
    if (!split.speeds) return bounds;
    int64_t *shares = TG_NEW(arena, int64_t, split.tp_groups);
    int64_t per_micro_batch = (int64_t)split.tp_groups * split.members;
    for (int64_t *at = bounds.at; at < bounds.at + bounds.count;) {
        share_by_speed(split, (at[per_micro_batch] - at[0]) / split.grain, shares);
        for (int t = 0; t < split.tp_groups; t++, at += split.members)
            for (int m = 1; m <= split.members; m++)
                at[m] = at[0] + shares[t] * m / split.members * split.grain;
    }
    return bounds;
}

int tg_part_of_tile(const tg_mesh *mesh, int first_tp_group, const tg_split *splits, int count,
                    const int64_t *index) {
    int64_t tp_group = 0;
    int64_t member = 0;
    bool is_shared = mesh->tp_group_count > 1;
    for (int s = 0; s < count; s++) {
        tp_group =
            tp_group * splits[s].tp_groups + index[s] / splits[s].members % splits[s].tp_groups;
        member = member * splits[s].members + index[s] % splits[s].members;
        is_shared |= splits[s].members > 1;
    }
    /* Only a cut of the batch reaches past the owners, and it starts with the first group. */
    if (first_tp_group > 0 || tp_group >= mesh->tp_group_count)
        tp_group = (first_tp_group + tp_group) % mesh->owner_count;
    return is_shared ? (int)(tp_group * mesh->tp_group_size + member) : TG_NONE;
}
