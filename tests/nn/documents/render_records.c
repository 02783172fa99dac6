/* For the parity tests. Takes a tokenizer's folder, and records as lines on its input. For each it
 * prints a line of JSON with the document or the error. A line that starts with "?" is a prompt. */
#include <jansson.h>
#include <stdlib.h>
#include <tilegrad/tilegrad.h>

static json_t *describe(const tg_document *document) {
    json_t *ids = json_array(), *trained = json_array();
    for (size_t i = 0; i < document->count; i++) {
        json_array_append_new(ids, json_integer(document->ids[i]));
        json_array_append_new(trained, json_boolean(document->trained[i]));
    }
    return json_pack("{ss%soso}", "text", document->text, document->text_size, "ids", ids,
                     "trained", trained);
}

static void render_lines(tg_renderer *renderer) {
    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t size; (size = getline(&line, &capacity, stdin)) > 0;) {
        tg_document document;
        tg_status status = *line == '?'
                               ? tg_render_prompt(renderer, line + 1, (size_t)size - 1, &document)
                               : tg_render_record(renderer, line, (size_t)size, &document);
        json_t *result =
            status == TG_OK ? describe(&document) : json_pack("{ss}", "error", tg_error_message());
        tg_error_clear();
        json_object_set_new(result, "end_of_turn", json_integer(tg_renderer_end_of_turn(renderer)));
        json_dumpf(result, stdout, JSON_COMPACT);
        putchar('\n');
        json_decref(result);
    }
    free(line);
}

int main(int count, char **arguments) {
    static const char config[] = "{\"model_type\": \"gpt2\", \"vocab_size\": 300000, \"n_embd\": "
                                 "1, \"n_head\": 1, \"n_layer\": 1}";
    if (count != 2) return 2;
    tg_model_options options = tg_model_defaults();
    options.tokenizer = arguments[1];
    tg_model *model = tg_model_from_config(config, NULL, &options);
    tg_renderer *renderer = model ? tg_renderer_new(model, NULL) : NULL;
    int status = renderer ? 0 : 1;
    if (renderer)
        render_lines(renderer);
    else
        fprintf(stderr, "%s\n", tg_error_message());
    tg_renderer_free(renderer);
    tg_model_free(model);
    return status;
}
