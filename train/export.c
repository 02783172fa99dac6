#include "train/export.h"

#include <stdlib.h>

#include "io/support.h"
#include "train/rehearsal.h"
#include "train/run/folder.h"
#include "train/run/saved_model.h"

typedef struct {
    const tg_training_options *options;
    tg_export_options format;
    tg_opened_model read; /* the model whose weights were read, which a run may have saved last */
} exporter;

static void read_weights(void *context, const tg_weight_sink *sink) {
    exporter *self = context;
    tg_model_changes changes = self->options->changes;
    changes.sink = sink;
    changes.skips_tokenizer = true;
    tg_saved_model_load(self->options->model, self->options->model_step, &changes, &self->read);
}

/* The outline is the model without its weights, which gives their names and shapes. */
static tg_status convert(exporter *self) {
    const tg_training_options *options = self->options;
    tg_scope scope = tg_scope_begin();
    tg_model_changes changes = options->changes;
    changes.skips_weights = true;
    tg_opened_model outline;
    tg_saved_model_load(options->model, options->model_step, &changes, &outline);
    tg_model_save_options saving = tg_model_save_defaults();
    saving.dtype = self->format.has_dtype ? self->format.dtype : outline.first_dtype;
    if (self->format.shard_size > 0) saving.shard_size = self->format.shard_size;
    saving.source = read_weights;
    saving.context = self;
    if (tg_share_status(tg_error()) == TG_OK) tg_model_save(outline.handle, options->out, &saving);
    tg_close_model(&outline);
    return tg_scope_pass(scope);
}

static tg_status rehearse_export(void *context) {
    exporter *self = context;
    tg_status status = convert(self);
    tg_close_model(&self->read);
    return status;
}

static void write_folder(exporter *self) {
    const char *out = self->options->out;
    bool is_new = !tg_file_exists(out);
    if (tg_share_status(TG_OK) != TG_OK) return;
    if (convert(self) != TG_OK && is_new && tg_this_rank() == 0) tg_remove_tree(out);
}

static void check_folders(const tg_training_options *options) {
    char *other = tg_this_rank() == 0 ? tg_first_significant_file(options->out) : NULL;
    if (other)
        tg_raise(TG_ERROR_IO, "--out %s is not empty (it holds %s); name a new or empty folder",
                 options->out, other);
    free(other);
    if (tg_share_status(tg_error()) == TG_OK && !tg_is_folder(options->model))
        tg_raise(TG_ERROR_ARGUMENT,
                 "--model %s is not the folder of a model, an adapter, a run or a checkpoint",
                 options->model);
}

tg_status tg_export_model(const tg_training_options *options, tg_export_options format,
                          tg_opened_model *model) {
    tg_scope scope = tg_scope_begin();
    exporter self = {.options = options, .format = format};
    check_folders(options);
    if (tg_error() == TG_OK && tg_refuse_unless_fits(tg_rehearse(rehearse_export, &self)) == TG_OK)
        write_folder(&self);
    *model = self.read;
    return tg_scope_pass(scope);
}
