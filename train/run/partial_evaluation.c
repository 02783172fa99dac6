/* evaluation.json holds the sums so far, and says which step, batch size and data they are of. */
#include "train/run/partial_evaluation.h"

#include <stdlib.h>
#include <unistd.h>

#include "io/json.h"
#include "io/support.h"
#include "train/run/identity.h"

static char *path_of(const tg_training *training) {
    return tg_text("%s/evaluation.json", training->folder);
}

static json_t *describe_evaluation(const tg_training *training) {
    return json_pack("{sI sI so}", "step", (json_int_t)training->options.schedule.steps, "batch",
                     (json_int_t)training->options.batch, "data",
                     tg_fingerprint_data(&training->validation));
}

tg_status tg_save_partial_evaluation(const tg_training *training, tg_evaluation_sums sums) {
    if (sums.batches == 0) return TG_OK;
    char *path = path_of(training);
    /* As hexadecimal text, the sum keeps all of its bits. */
    json_t *saved = json_pack("{so sI so sI}", "of", describe_evaluation(training), "batches",
                              (json_int_t)sums.batches, "loss", json_sprintf("%a", sums.loss),
                              "hits", (json_int_t)sums.hits);
    tg_status status = path ? tg_save_json(path, saved) : TG_ERROR_MEMORY;
    json_decref(saved);
    free(path);
    return status;
}

/* A file that cannot be used costs only the time of those batches, so it is no error. */
static tg_evaluation_sums load(const tg_training *training) {
    tg_scope scope = tg_scope_begin();
    char *path = path_of(training);
    json_t *saved = path && tg_file_exists(path) ? tg_load_json(path) : NULL;
    json_t *wanted = saved ? describe_evaluation(training) : NULL, *of;
    json_int_t batches, hits;
    const char *loss;
    tg_evaluation_sums sums = {0};
    if (wanted &&
        json_unpack(saved, "{so sI ss sI}", "of", &of, "batches", &batches, "loss", &loss, "hits",
                    &hits) == 0 &&
        batches > 0 && json_equal(of, wanted))
        sums = (tg_evaluation_sums){batches, strtod(loss, NULL), (double)hits};
    json_decref(wanted);
    json_decref(saved);
    free(path);
    if (tg_scope_end(scope) == TG_ERROR_MEMORY)
        tg_raise(TG_ERROR_MEMORY, "no memory to read evaluation.json");
    return sums;
}

tg_evaluation_sums tg_load_partial_evaluation(const tg_training *training) {
    tg_evaluation_sums sums = tg_this_rank() == 0 ? load(training) : (tg_evaluation_sums){0};
    tg_broadcast_to_ranks(&sums, sizeof sums);
    return sums;
}

void tg_remove_partial_evaluation(const tg_training *training) {
    char *path = tg_this_rank() == 0 ? path_of(training) : NULL;
    if (path) unlink(path);
    free(path);
}
