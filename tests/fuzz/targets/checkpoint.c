/* An input is manifest.json, state.json, and a part's header and elements. A file that the manifest
 * gives the checksum 0 gets its true size and checksum, so that a changed one is still read. */
#include "io/json.h"
#include "nn/checkpoint/manifest.h"
#include "runtime/base/testing.h"
#include "tests/fuzz/target.h"

#define CHECKPOINT "checkpoints/step-00000001/"
enum { MANIFEST, STATE, HEADER, ELEMENTS, PARTS };

static tg_checkpoint_options options;

static void fill_in_sum(json_t *entry, tg_bytes file) {
    if (json_integer_value(json_object_get(entry, "crc32")) != 0) return;
    tg_file_sum sum = {0};
    tg_add_to_sum(&sum, file);
    json_object_set_new(entry, "bytes", json_integer(sum.bytes));
    json_object_set_new(entry, "crc32", json_integer(sum.crc32));
}

static void put_manifest(tg_bytes given, tg_bytes state, tg_bytes part) {
    json_t *manifest = json_loadb((const char *)given.data, given.size, 0, NULL);
    json_t *files = json_object_get(manifest, "files");
    for (size_t i = 0; i < json_array_size(files); i++)
        fill_in_sum(json_array_get(files, i), i == TG_STATE_FILE ? state : part);
    char *text = json_dumps(manifest, 0);
    put_file(CHECKPOINT "manifest.json",
             text ? (tg_bytes){(unsigned char *)text, strlen(text)} : given);
    free(text);
    json_decref(manifest);
}

static void read_all(const tg_dict *tensors) {
    for (size_t i = 0; i < tg_dict_size(tensors); i++) {
        tg_tensor *tensor = tg_dict_tensor(tensors, i);
        double values[8];
        REQUIRE(tg_read(tensor, values, (size_t)tg_numel(tensor), tg_dtype_of(tensor)) == TG_OK);
    }
}

static void run(tg_bytes input) {
    tg_bytes parts[PARTS];
    split_parts(input, parts, PARTS);
    tg_bytes part = frame_header((tg_bytes){0}, 8, parts[HEADER], parts[ELEMENTS]);
    put_manifest(parts[MANIFEST], parts[STATE], part);
    put_file(CHECKPOINT "state.json", parts[STATE]);
    put_file(CHECKPOINT "part-00000.safetensors", part);
    put_file(CHECKPOINT "part-00001.safetensors", part);
    free((void *)part.data);

    tg_checkpoints *checkpoints = tg_checkpoints_open("checkpoints", &options);
    tg_status status = tg_checkpoints_load(checkpoints);
    REQUIRE(status != TG_ERROR_ARGUMENT);
    REQUIRE(tg_checkpoints_step(checkpoints) == (status == TG_OK));
    if (status == TG_OK) read_all(options.tensors);
    tg_checkpoints_close(checkpoints);
}

static void add_saved_checkpoint(void) {
    tg_checkpoints *checkpoints = tg_checkpoints_open("checkpoints", &options);
    tg_checkpoints_save(checkpoints, 1, "note");
    REQUIRE(tg_checkpoints_close(checkpoints) == TG_OK);
    tg_bytes state, part;
    REQUIRE(tg_file_map(CHECKPOINT "state.json", &state) == TG_OK);
    REQUIRE(tg_file_map(CHECKPOINT "part-00000.safetensors", &part) == TG_OK);
    uint64_t length;
    memcpy(&length, part.data, sizeof length);
    tg_bytes parts[PARTS] = {
        LITERAL("{\"format_version\":1,\"files\":[{\"name\":\"state.json\",\"crc32\":0},"
                "{\"name\":\"part-00000.safetensors\",\"crc32\":0}]}"),
        state,
        {part.data + 8, length},
        {part.data + 8 + length, part.size - 8 - length}};
    add_seed_of_parts(parts, PARTS);
    tg_file_unmap(&state);
    tg_file_unmap(&part);
}

/* The state lasts as long as the process. Small tiles give its tensors several pieces. */
static void start(void) {
    tg_testing.max_tile = 2;
    start_one_worker();
    tg_testing.max_tile = 0;
    tg_dict *tensors = tg_dict_new();
    tg_dict_add(tensors, "tiled", tg_ones(TG_SHAPE(2, 3), TG_F32));
    tg_dict_add(tensors, "flag", tg_ones(TG_SCALAR, TG_BOOL));
    tg_dict_add(tensors, "empty", tg_ones(TG_SHAPE(0, 2), TG_I64));
    tg_layer_options no_bias = tg_layer_defaults();
    no_bias.bias = false;
    tg_module *model = tg_linear_layer(1, 1, &no_bias);
    options = tg_checkpoint_defaults(model, tg_sgd(model, 1));
    options.tensors = tensors;
    options.locks = false;
    add_saved_checkpoint();
}

const fuzz_target fuzz_checkpoint = {"checkpoint", start, run};
