/* Saving a checkpoint. It is written into a folder with a partial name (io/file.h). That is renamed
 * to step-N only when all its files are on the disk, and older checkpoints are removed only when
 * the rename is on the disk too. So a crash at any moment leaves the newest whole checkpoint in
 * place. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <tilegrad/rehearsal.h>

#include "io/support.h"
#include "nn/checkpoint/checkpoints.h"

static tg_status check_newest(const tg_checkpoints *self, int64_t step) {
    tg_checkpoint_list all;
    tg_status status = tg_list_checkpoints(self->folder, &all);
    if (status == TG_OK && all.count > 0 && all.steps[0] >= step)
        status = tg_raise(TG_ERROR_STATE,
                          "cannot save step %" PRId64 ", since %s has step %" PRId64 " already",
                          step, self->folder, all.steps[0]);
    free(all.steps);
    return status;
}

static tg_status make_room(tg_checkpoints *self, int64_t step) {
    tg_status status = tg_remove_partials(self->folder);
    while (status == TG_OK && self->damaged.count > 0)
        status = tg_set_checkpoint_aside(self->folder, self->damaged.steps[--self->damaged.count],
                                         "damaged");
    return status == TG_OK ? check_newest(self, step) : status;
}

static void make_partial(tg_checkpoints *self) {
    tg_save *save = &self->save;
    uint64_t suffix = 0;
    if (getentropy(&suffix, sizeof suffix) != 0) tg_raise_errno("save in", self->folder);
    tg_broadcast_to_ranks(&suffix, sizeof suffix);
    char *path = tg_checkpoint_path(self->folder, save->step);
    if (tg_error() == TG_OK && (tg_this_rank() > 0 || make_room(self, save->step) == TG_OK))
        save->partial = tg_partial_name(path, suffix);
    if (save->partial && tg_this_rank() == 0 && tg_make_folders(save->partial) == TG_OK &&
        self->add_files)
        self->add_files(self->files_context, save->partial);
    free(path);
}

static tg_status rehearse_save(const tg_checkpoints *self) {
    tg_dict *tensors = tg_state_tensors(&self->options);
    tg_snapshot *snapshot = tensors ? tg_snapshot_of_dict(tensors) : NULL;
    tg_status status = snapshot ? TG_OK : tg_error();
    tg_snapshot_free(snapshot);
    tg_dict_free(tensors);
    return status;
}

static void start_writing(tg_checkpoints *self, const char *note) {
    tg_save *save = &self->save;
    char *part = tg_checkpoint_file(save->partial, TG_FIRST_PART + (size_t)tg_this_rank());
    tg_dict *tensors = part ? tg_state_tensors(&self->options) : NULL;
    tg_snapshot *snapshot = tensors ? tg_snapshot_of_dict(tensors) : NULL;
    if (snapshot)
        save->description = tg_describe_state(&self->options, tensors, snapshot, save->step, note);
    if (save->description)
        save->writer = tg_part_writer_start(part, tensors, snapshot);
    else
        tg_snapshot_free(snapshot);
    tg_dict_free(tensors);
    free(part);
}

/* Returns once every rank's part is written or has failed. */
static void finish_part(const tg_save *save, tg_file_sum *sum, double *seconds) {
    if (save->writer) tg_part_writer_finish(save->writer, sum, seconds);
    tg_share_status(tg_error());
}

/* What a failed save has written is of no use, and may be what fills the disk. */
static void end_save(tg_checkpoints *self) {
    tg_save *save = &self->save;
    if (save->partial && tg_error() != TG_OK && tg_this_rank() == 0) tg_remove_tree(save->partial);
    free(save->partial);
    json_decref(save->description);
    *save = (tg_save){0};
}

static tg_status pass_in_save(tg_scope scope, int64_t step) {
    char context[64];
    snprintf(context, sizeof context, "saving the checkpoint of step %" PRId64, step);
    return tg_scope_pass_in(scope, context);
}

tg_status tg_checkpoints_save(tg_checkpoints *checkpoints, int64_t step, const char *note) {
    tg_status status = tg_checkpoints_check(checkpoints, "tg_checkpoints_save");
    if (status == TG_OK) status = tg_checkpoints_wait(checkpoints);
    if (status != TG_OK) return status;
    if (step < 1) return tg_raise(TG_ERROR_ARGUMENT, "tg_checkpoints_save: steps count from 1");
    if (tg_is_rehearsing()) return rehearse_save(checkpoints);

    tg_scope scope = tg_scope_begin();
    checkpoints->save.step = step;
    make_partial(checkpoints);
    if (tg_share_status(tg_error()) == TG_OK) start_writing(checkpoints, note);
    if (tg_share_status(tg_error()) != TG_OK) {
        finish_part(&checkpoints->save, &(tg_file_sum){0}, &(double){0});
        end_save(checkpoints);
    }
    return pass_in_save(scope, step);
}

static void write_description(const tg_save *save, tg_file_sum *sum) {
    char *path = tg_checkpoint_file(save->partial, TG_STATE_FILE);
    char *text = json_dumps(save->description, JSON_INDENT(1));
    tg_bytes bytes = {(unsigned char *)text, text ? strlen(text) : 0};
    if (!text) tg_raise(TG_ERROR_MEMORY, "no memory for JSON");
    if (bytes.size > (size_t)TG_MAX_JSON_MIB << 20)
        tg_raise(TG_ERROR_ARGUMENT, "the note and the list of tensors are past the limit of %d MiB",
                 TG_MAX_JSON_MIB);
    if (tg_error() == TG_OK && tg_file_create(path, tg_write_bytes, &bytes) == TG_OK)
        tg_add_to_sum(sum, bytes);
    free(text);
    free(path);
}

tg_status tg_checkpoints_prune(tg_checkpoints *checkpoints) {
    tg_checkpoint_list spared = {checkpoints->spared, TG_LENGTH(checkpoints->spared)};
    int64_t keep = checkpoints->options.keep;
    return tg_share_status(keep > 0 && tg_this_rank() == 0
                               ? tg_prune_checkpoints(checkpoints->folder, keep, &spared)
                               : TG_OK);
}

static void publish(tg_checkpoints *self, const tg_manifest *manifest) {
    const tg_save *save = &self->save;
    if (tg_this_rank() == 0) {
        write_description(save, &manifest->sums[TG_STATE_FILE]);
        if (tg_error() == TG_OK && tg_write_manifest(save->partial, manifest) == TG_OK)
            tg_publish_checkpoint(self->folder, save->step, save->partial);
    }
    if (tg_share_status(tg_error()) != TG_OK) return;
    self->step = save->step;
    tg_checkpoints_prune(self);
}

tg_status tg_checkpoints_wait(tg_checkpoints *checkpoints) {
    tg_status status = tg_checkpoints_check(checkpoints, "tg_checkpoints_wait");
    if (status != TG_OK || !checkpoints->save.writer) return status;
    int64_t step = checkpoints->save.step;
    tg_scope scope = tg_scope_begin();
    tg_manifest manifest = {.file_count = TG_FIRST_PART + (size_t)tg_rank_count()};
    manifest.sums = tg_zeroed(manifest.file_count, sizeof *manifest.sums);
    tg_file_sum own = {0};
    double seconds = 0;
    finish_part(&checkpoints->save, &own, &seconds);
    double written_at = tg_seconds_now();
    if (tg_error() == TG_OK &&
        tg_gather_from_ranks(&own, manifest.sums + TG_FIRST_PART, sizeof own) == TG_OK)
        publish(checkpoints, &manifest);
    free(manifest.sums);
    checkpoints->seconds = seconds + tg_seconds_now() - written_at;
    end_save(checkpoints);
    return pass_in_save(scope, step);
}

tg_status tg_checkpoints_poll(tg_checkpoints *checkpoints) {
    tg_status status = tg_checkpoints_check(checkpoints, "tg_checkpoints_poll");
    if (status != TG_OK || !checkpoints->save.writer) return status;
    int64_t is_writing = !tg_part_writer_is_done(checkpoints->save.writer);
    status = tg_agree_on_max(&is_writing, 1);
    return status != TG_OK || is_writing ? status : tg_checkpoints_wait(checkpoints);
}
