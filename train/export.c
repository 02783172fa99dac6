#include "train/export.h"

#include <stdlib.h>

#include "io/support.h"
#include "train/rehearsal.h"
#include "train/run/folder.h"
#include "train/run/saved_model.h"

typedef struct {
    const tg_training_options *options;
    tg_dtype dtype;
    tg_model outline; /* opened without its weights, for their names and shapes */
    tg_model read;    /* the one whose weights were read, which a run may have saved since */
} exporter;

static void read_weights(void *context, const tg_weight_sink *sink) {
    exporter *self = context;
    tg_model_changes changes = self->options->changes;
    changes.sink = sink;
    changes.skips_tokenizer = tg_is_rehearsing();
    tg_saved_model_load(self->options->model, self->options->model_step, &changes, &self->read);
}

static tg_status convert_weights(exporter *self) {
    return tg_model_stream_weights(&self->outline, self->options->out, self->dtype, read_weights,
                                   self);
}

static tg_status rehearse_export(void *context) {
    exporter *self = context;
    tg_status status = convert_weights(self);
    tg_model_free(&self->read);
    return status;
}

static void write_folder(exporter *self) {
    const char *out = self->options->out;
    bool is_new = !tg_file_exists(out);
    if (tg_share_status(TG_OK) != TG_OK) return;
    if (tg_make_folders(out) == TG_OK && convert_weights(self) == TG_OK)
        tg_model_save_beside_weights(&self->read, out, self->dtype);
    if (tg_error() != TG_OK && is_new && tg_this_rank() == 0) tg_remove_tree(out);
}

static void check_folders(const tg_training_options *options) {
    char *other = tg_this_rank() == 0 ? tg_first_significant_file(options->out) : NULL;
    if (other)
        tg_raise(TG_ERROR_IO, "--out %s is not empty (it holds %s); name a new or empty folder",
                 options->out, other);
    free(other);
    if (tg_share_status(tg_error()) == TG_OK && !tg_is_folder(options->model))
        tg_raise(TG_ERROR_ARGUMENT,
                 "--model %s is not the folder of a model, a run or a checkpoint", options->model);
}

tg_status tg_export_model(const tg_training_options *options, tg_dtype dtype, tg_model *model) {
    tg_scope scope = tg_scope_begin();
    exporter self = {.options = options, .dtype = dtype};
    tg_model_changes changes = options->changes;
    changes.skips_weights = changes.skips_tokenizer = true;
    check_folders(options);
    if (tg_error() == TG_OK &&
        tg_saved_model_load(options->model, options->model_step, &changes, &self.outline) ==
            TG_OK &&
        tg_share_status(TG_OK) == TG_OK &&
        tg_refuse_unless_fits(tg_rehearse(rehearse_export, &self)) == TG_OK)
        write_folder(&self);
    tg_model_free(&self.outline);
    *model = self.read;
    return tg_scope_pass(scope);
}
