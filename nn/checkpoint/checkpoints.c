/* Opening and closing a folder of checkpoints, and the getters. */
#include "nn/checkpoint/checkpoints.h"

#include <stdlib.h>

#include "io/support.h"

tg_status tg_checkpoints_check(const tg_checkpoints *checkpoints, const char *caller) {
    if (checkpoints) return TG_OK;
    /* NULL usually comes from a failed tg_checkpoints_open. The scope keeps that first error, which
     * is the one to return. */
    tg_raise(TG_ERROR_ARGUMENT, "%s: NULL checkpoints", caller);
    return tg_error();
}

static tg_status set_up(tg_checkpoints *self, const char *folder,
                        const tg_checkpoint_options *options) {
    if (!folder || !*folder || !options)
        return tg_raise(TG_ERROR_ARGUMENT, "tg_checkpoints_open: needs a folder and options");
    self->options = tg_checkpoint_defaults(NULL, NULL);
    tg_status status = tg_take_options("tg_checkpoints_open", &self->options, options);
    if (status != TG_OK) return status;
    if (self->options.keep < 0 || (self->options.generator_count > 0 && !self->options.generators))
        return tg_raise(TG_ERROR_ARGUMENT,
                        "tg_checkpoints_open: keep is negative, or the generators are NULL");
    self->folder = tg_text("%s", folder);
    if (!self->folder) return TG_ERROR_MEMORY;
    if (!self->options.locks) return TG_OK;
    if (tg_this_rank() > 0) return tg_share_status(TG_OK);
    status = tg_make_folders(folder);
    return tg_share_status(status == TG_OK ? tg_lock_folder(folder, &self->lock) : status);
}

tg_checkpoints *tg_checkpoints_open(const char *folder, const tg_checkpoint_options *options) {
    tg_checkpoints *self = tg_zeroed(1, sizeof *self);
    if (self && set_up(self, folder, options) == TG_OK) return self;
    tg_checkpoints_close(self);
    return NULL;
}

tg_status tg_checkpoints_close(tg_checkpoints *checkpoints) {
    if (!checkpoints) return TG_OK;
    tg_status status = tg_checkpoints_wait(checkpoints);
    tg_unlock_folder(&checkpoints->lock);
    free(checkpoints->folder);
    free(checkpoints->note);
    free(checkpoints->damage);
    free(checkpoints->damaged.steps);
    free(checkpoints);
    return status;
}

int64_t tg_checkpoints_step(const tg_checkpoints *checkpoints) {
    return checkpoints ? checkpoints->step : 0;
}

double tg_checkpoints_seconds(const tg_checkpoints *checkpoints) {
    return checkpoints ? checkpoints->seconds : 0;
}

const char *tg_checkpoints_note(const tg_checkpoints *checkpoints) {
    return checkpoints && checkpoints->note ? checkpoints->note : "";
}

const char *tg_checkpoints_damage(const tg_checkpoints *checkpoints) {
    return checkpoints && checkpoints->damage ? checkpoints->damage : "";
}

bool tg_checkpoints_is_exact(const tg_checkpoints *checkpoints) {
    return checkpoints && checkpoints->is_exact;
}
