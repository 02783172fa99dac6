#include "train/open_data.h"

#include <inttypes.h>

#include "io/support.h"
#include "train/data/corpus.h"
#include "train/data/corpus_files.h"
#include "train/run/old_release.h"
#include "train/run/token_cache.h"

static const tg_classifier_sizes synthetic_images = {{3, {1, 28, 28}}, 10};

static tg_status refuse_flags_of_corpora(const tg_training_options *options) {
    const tg_data_options *data = &options->data;
    const char *flag = options->seq                                        ? "--seq"
                       : data->sources[0] && data->sources[1]              ? "a second --data"
                       : data->mix.count > 0                               ? "--mix"
                       : data->held_out > 0                                ? "--hold-out"
                       : data->rendering.field                             ? "--field"
                       : data->rendering.train_on != TG_TRAIN_ON_ASSISTANT ? "--train-on"
                       : data->too_long != TG_LONG_REFUSED                 ? "--too-long"
                                                                           : NULL;
    return flag ? tg_raise(TG_ERROR_ARGUMENT, "%s is for transformers", flag) : TG_OK;
}

static tg_status open_images(tg_training *training, const char *name, tg_data_part part,
                             tg_dataset *dataset) {
    tg_classifier_sizes sizes =
        training->model.handle ? tg_sizes_of_classifier(&training->model) : synthetic_images;
    tg_status status =
        tg_dataset_open(name, part, sizes, (uint64_t)training->options.seed, dataset);
    if (status == TG_OK && dataset->files.samples)
        status =
            tg_list_data_files(name, &dataset->files, training->options.validation, &dataset->list);
    if (part == TG_PART_TEST_IF_ANY) tg_file_list_keep_used(&dataset->list);
    return status == TG_OK && !training->needs_only_shapes ? tg_dataset_check_samples(dataset)
                                                           : status;
}

static tg_status fit_classifier(tg_training *training) {
    tg_status status = TG_OK;
    if (!training->model.handle) {
        tg_classifier_sizes sizes = synthetic_images;
        if (!training->data.synthetic) status = tg_dataset_sizes(&training->data, &sizes);
        if (status == TG_OK)
            status = tg_open_preset(training->options.model, sizes, &training->options.changes,
                                    &training->model);
    }
    return status == TG_OK
               ? tg_dataset_fit(&training->data, tg_sizes_of_classifier(&training->model))
               : status;
}

static tg_status open_classifier_data(tg_training *training, tg_data_part part) {
    const char **name = training->options.data.sources;
    tg_status status = refuse_flags_of_corpora(&training->options);
    if (!*name) *name = "fashion-mnist";
    if (status == TG_OK) status = open_images(training, *name, part, &training->data);
    return status == TG_OK ? fit_classifier(training) : status;
}

/* Only u8 is scaled, so the same pixels as other integers would be 255 times as bright. */
static tg_status check_same_scale(const tg_dataset *a, const tg_dataset *b) {
    tg_dtype other = b->samples.dtype;
    if (a->samples.dtype != TG_U8 || (other != TG_I32 && other != TG_I64)) return TG_OK;
    return tg_raise(TG_ERROR_TYPE,
                    "%s holds wide integers, which are used as they are, but the other data is u8, "
                    "which is divided by 255; save both in one type",
                    b->files.samples);
}

static tg_status fit_validation(tg_training *training) {
    tg_status status = check_same_scale(&training->data, &training->validation);
    if (status == TG_OK) status = check_same_scale(&training->validation, &training->data);
    return status == TG_OK
               ? tg_dataset_fit(&training->validation, tg_sizes_of_classifier(&training->model))
               : status;
}

static tg_status open_classifier_validation(tg_training *training) {
    const char *given = training->options.validation;
    tg_status status =
        open_images(training, given ? given : training->options.data.sources[0],
                    given ? TG_PART_HELD_OUT : TG_PART_TEST_IF_ANY, &training->validation);
    return status == TG_OK && training->validation.count > 0 ? fit_validation(training) : status;
}

tg_status tg_check_corpus_flags(const tg_training *training) {
    const tg_training_options *options = &training->options;
    int64_t context = tg_model_size(training->model.handle, TG_MODEL_CONTEXT);
    if (!options->data.sources[0])
        return tg_raise(TG_ERROR_ARGUMENT, "a transformer needs --data: text, records, a token "
                                           "file, a folder of such files, or synthetic");
    if (options->seq <= context) return TG_OK;
    return tg_raise(TG_ERROR_ARGUMENT, "--seq %" PRId64 " is past the model's context of %" PRId64,
                    options->seq, context);
}

/* Rows grow to hold the longest example, but only so far, since one outlier would otherwise make
 * every step huge. */
int64_t tg_seq_for_examples(const tg_training *training, int64_t longest) {
    enum { USUAL = 1024, MOST = 4096, MULTIPLE = 128 };
    if (training->options.seq > 0) return training->options.seq;
    int64_t seq = (longest - 1 + MULTIPLE - 1) / MULTIPLE * MULTIPLE;
    seq = seq < USUAL ? USUAL : seq > MOST ? MOST : seq;
    int64_t context = tg_model_size(training->model.handle, TG_MODEL_CONTEXT);
    return seq < context ? seq : context;
}

static tg_corpus_request request_for(const tg_training *training, tg_data_part part) {
    const tg_training_options *options = &training->options;
    return (tg_corpus_request){&options->data, &training->model, part, options->validation,
                               .seed = (uint64_t)options->seed};
}

/* The share of --hold-out is a share of the training files. */
static tg_status open_only_corpus(tg_training *training, tg_data_part part, bool is_held_out) {
    tg_training_options *options = &training->options;
    tg_corpus_request request = request_for(training, is_held_out ? TG_PART_TRAINING : part);
    tg_status status = tg_check_corpus_flags(training);
    if (status == TG_OK) status = tg_corpus_open(&request, &training->data);
    if (status != TG_OK) return status;
    if (training->data.source_count == 0)
        return tg_raise(TG_ERROR_IO, "%s has no held-out files any more; give --data",
                        options->data.sources[0]);
    options->seq = tg_seq_for_examples(training, tg_longest_example(&training->data));
    return tg_corpus_cut(&training->data, &options->data, options->seq, is_held_out);
}

static char *make_cache(void *training) {
    return tg_token_cache_open(training);
}

static tg_status check_splits(const tg_dataset *data, const tg_dataset *held) {
    tg_status status = TG_OK;
    for (int h = 0; h < held->source_count; h++)
        for (int i = 0; i < data->source_count && status == TG_OK; i++)
            status = tg_check_disjoint(&data->sources[i].list, &held->sources[h].list);
    return status;
}

static tg_status open_corpus_and_validation(tg_training *training) {
    tg_training_options *options = &training->options;
    tg_corpus_request request = request_for(training, TG_PART_TRAINING);
    request.make_cache = make_cache;
    request.context = training;
    tg_scope scope = tg_scope_begin();
    if (tg_check_corpus_flags(training) == TG_OK) tg_corpus_open(&request, &training->data);
    tg_status status = tg_scope_pass_with_old_run(scope, options->out);

    tg_data_options held = options->data;
    bool takes_share = held.held_out > 0;
    if (options->validation) {
        held.sources[0] = options->validation;
        held.sources[1] = NULL;
    }
    request.options = &held;
    if (!takes_share) request.part = options->validation ? TG_PART_HELD_OUT : TG_PART_TEST_IF_ANY;
    if (status == TG_OK) status = tg_corpus_open(&request, &training->validation);
    if (status == TG_OK && request.part == TG_PART_TEST_IF_ANY)
        status = check_splits(&training->data, &training->validation);
    if (status != TG_OK) return status;

    int64_t longest = tg_longest_example(&training->data);
    if (tg_longest_example(&training->validation) > longest)
        longest = tg_longest_example(&training->validation);
    options->seq = tg_seq_for_examples(training, longest);
    status = tg_corpus_cut(&training->data, &options->data, options->seq, false);
    return status == TG_OK ? tg_corpus_cut(&training->validation, &held, options->seq, takes_share)
                           : status;
}

static tg_status check_validation(const tg_training *training) {
    const tg_training_options *options = &training->options;
    const char *name = options->data.sources[0];
    if (training->validation.count == 0 && options->evaluate_every > 0)
        return tg_raise(TG_ERROR_ARGUMENT,
                        "--eval-every needs --val%s, since %s has no held-out part",
                        training->model.is_language ? " or --hold-out" : "", name);
    if (training->validation.count == 0 || options->data.held_out > 0 ||
        !tg_dataset_equal(&training->data, &training->validation))
        return TG_OK;
    return tg_refuse_same_data(name, options->validation ? options->validation : name);
}

static tg_status open_classifier_data_and_validation(tg_training *training) {
    tg_scope scope = tg_scope_begin();
    open_classifier_data(training, TG_PART_TRAINING);
    tg_status status = tg_scope_pass_with_old_run(scope, training->options.out);
    return status == TG_OK ? open_classifier_validation(training) : status;
}

tg_status tg_open_data_for_training(tg_training *training) {
    tg_status status = training->model.is_language ? open_corpus_and_validation(training)
                                                   : open_classifier_data_and_validation(training);
    return status == TG_OK ? check_validation(training) : status;
}

/* A language model's step has the same shapes whatever the tokens are, so synthetic ones stand in
 * for --data. */
tg_status tg_open_data_for_planning(tg_training *training) {
    if (!training->model.is_language) return open_classifier_data(training, TG_PART_TRAINING);
    training->options.data = (tg_data_options){.sources = {"synthetic"}};
    return open_only_corpus(training, TG_PART_TRAINING, false);
}

tg_status tg_open_data_for_evaluation(tg_training *training) {
    const tg_data_options *data = &training->options.data;
    if (!training->model.is_language) return open_classifier_data(training, TG_PART_HELD_OUT);
    return open_only_corpus(training,
                            data->takes_only_splits ? TG_PART_TEST_IF_ANY : TG_PART_HELD_OUT,
                            data->held_out > 0);
}

static bool refuse_example(void *context, const tg_listed_file *file, int64_t line,
                           const tg_document *document) {
    (void)context, (void)line;
    if (document->kind != TG_RECORD_TEXT)
        tg_raise(TG_ERROR_FORMAT,
                 "%s holds %s, and a token file cannot say where they end or what is trained. Give "
                 "it to train as it is, which keeps its tokens for later jobs",
                 file->path, tg_record_kind_name(document->kind));
    return false;
}

tg_status tg_open_data_for_tokenizing(tg_training *training) {
    const tg_data_options *data = &training->options.data;
    tg_scope scope = tg_scope_begin();
    for (const char *const *name = data->sources; *name && tg_error() == TG_OK; name++) {
        tg_file_list list = {0};
        if (tg_file_exists(*name) &&
            tg_choose_corpus_files(*name, TG_PART_TRAINING, NULL, &list) == TG_OK &&
            tg_needs_tokenizing(&list)) {
            tg_tokenizing how = tg_tokenizing_of(&training->model, data);
            if (tg_error() == TG_OK) tg_visit_documents(&how, &list, refuse_example, NULL);
        }
        tg_file_list_free(&list);
    }
    training->options.seq = 1;
    if (tg_error() == TG_OK) open_only_corpus(training, TG_PART_TRAINING, false);
    return tg_scope_pass(scope);
}
