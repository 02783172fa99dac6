/* Making a tokenizer from a model's files. They come in several forms, so they are first turned
 * into one description, the JSON of a tokenizer.json, by the rules with which AutoTokenizer of
 * transformers 5 loads a folder. */
#include <stdlib.h>
#include <string.h>

#include "io/json.h"
#include "io/support.h"
#include "io/text.h"
#include "io/tokenizer/added_tokens.h"
#include "io/tokenizer/bpe.h"
#include "io/tokenizer/classes.h"
#include "io/tokenizer/from_sentencepiece.h"
#include "io/tokenizer/part.h"
#include "io/tokenizer/tokenizer.h"

static void raise_no_memory(void) {
    tg_raise(TG_ERROR_MEMORY, "no memory for the tokenizer");
}

json_t *tg_describe_byte_tokenizer(void) {
    json_t *vocabulary = json_object();
    int failed = 0;
    for (int byte = 0; byte < 256; byte++) {
        char spelling[2];
        size_t size = tg_spell((tg_bytes){&(unsigned char){(unsigned char)byte}, 1}, spelling);
        failed |= json_object_setn_new(vocabulary, spelling, size, json_integer(byte));
    }
    json_t *description =
        json_pack("{ss s[] so so s{ss so s[]}}", "version", "1.0", "added_tokens", "pre_tokenizer",
                  tg_describe_byte_level(false), "decoder", tg_describe_byte_level(false), "model",
                  "type", "BPE", "vocab", vocabulary, "merges");
    if (description && !failed) return description;
    json_decref(description);
    raise_no_memory();
    return NULL;
}

static json_t *load_merges(const tg_small_files *files) {
    size_t size;
    tg_scope scope = tg_scope_begin();
    char *text = tg_parse_text(*tg_small_files_find(files, "merges.txt"), &size), *rest = text;
    tg_scope_pass_in(scope, "merges.txt");
    json_t *merges = text ? json_array() : NULL;
    while (rest) {
        char *line = strsep(&rest, "\n");
        /* A token spells its spaces as letters, so any at the end are an editor's. */
        for (char *end = line + strlen(line); end > line && strchr(" \t", end[-1]);) *--end = '\0';
        if (*line && strncmp(line, "#version", strlen("#version")) != 0)
            json_array_append_new(merges, json_string(line));
    }
    free(text);
    return merges;
}

static bool has(const tg_small_files *files, const char *name) {
    return tg_small_files_find(files, name) != NULL;
}

bool tg_has_tokenizer(const tg_small_files *files) {
    return has(files, "tokenizer.json") || has(files, "vocab.json") || has(files, "merges.txt") ||
           has(files, "tokenizer.model");
}

static void check_settings(const json_t *settings) {
    const char *absent[] = {"split_special_tokens", "fix_mistral_regex", "fast_tokenizer_files",
                            "init_inputs"};
    for (size_t i = 0; i < TG_LENGTH(absent); i++) {
        const json_t *value = json_object_get(settings, absent[i]);
        if (json_is_true(value) || json_array_size(value) > 0)
            tg_raise(TG_ERROR_FORMAT, "tokenizer_config.json sets \"%s\", which is not supported",
                     absent[i]);
    }
    const json_t *code = json_object_get(settings, "auto_map");
    if (json_is_array(code) || json_object_get(code, "AutoTokenizer"))
        tg_raise(TG_ERROR_FORMAT,
                 "tokenizer_config.json names custom code (\"auto_map\"), which is not supported");
}

static bool is_byte_level(const json_t *pre_tokenizer) {
    const json_t *parts = json_object_get(pre_tokenizer, "pretokenizers");
    for (size_t i = 0; i < json_array_size(parts); i++)
        if (is_byte_level(json_array_get(parts, i))) return true;
    return tg_part_is(pre_tokenizer, "ByteLevel");
}

/* The rules of a class, laid on a vocabulary of the other kind, would lose much of any text. */
static void check_kind(const json_t *file, const tg_tokenizer_class *class) {
    const json_t *model = json_object_get(file, "model");
    if (json_object_get(model, "type") && !tg_part_is(model, "BPE"))
        tg_raise(TG_ERROR_FORMAT, "the model %s is not supported, only BPE", tg_part_type(model));
    else if (!json_object_get(model, "vocab") || !json_object_get(model, "merges"))
        tg_raise(TG_ERROR_FORMAT, "a BPE model needs a \"vocab\" and \"merges\"");
    else if (is_byte_level(json_object_get(file, "pre_tokenizer")) != class->is_byte_level)
        tg_raise(TG_ERROR_FORMAT,
                 "transformers would read it as a %s, which is %s, and its tokenizer.json is not",
                 class->name, class->is_byte_level ? "byte-level" : "of the SentencePiece kind");
}

/* Takes over the file. */
static json_t *keep_what_class_reads(json_t *file, const tg_tokenizer_class *class) {
    const json_t *model = json_object_get(file, "model");
    json_t *description = tg_describe_bpe(json_incref(json_object_get(model, "vocab")),
                                          json_incref(json_object_get(model, "merges")));
    const char *keys[] = {"added_tokens", class->drops_post_processor ? NULL : "post_processor"};
    for (size_t i = 0; i < TG_LENGTH(keys); i++) {
        json_t *part = json_object_get(file, keys[i]);
        if (part && json_object_set(description, keys[i], part) != 0) raise_no_memory();
    }
    json_decref(file);
    return description;
}

/* transformers has no way to keep a tokenizer's class beside a config of qwen2. The byte tokenizer
 * stays what it is all the same, since the model has no row for a token that the class adds. */
static bool is_byte_tokenizer(const json_t *file, const json_t *settings) {
    const char *named = tg_part_text(settings, "tokenizer_class");
    if (!named || strcmp(named, TG_GENERAL_TOKENIZER_CLASS) != 0) return false;
    json_t *bytes = tg_describe_byte_tokenizer();
    bool is_same = json_equal(file, bytes);
    json_decref(bytes);
    return is_same;
}

static json_t *describe_one_file(const tg_small_files *files, const tg_tokenizer_class **class,
                                 json_t *settings) {
    json_t *file = tg_small_files_json(files, "tokenizer.json", 0);
    json_t *pad = json_object_get(json_object_get(file, "padding"), "pad_token");
    if (*class && is_byte_tokenizer(file, settings)) *class = NULL;
    bool lacks_pad = !json_object_get(settings, "pad_token") && !(*class && (*class)->pad);
    if (pad && lacks_pad && json_object_set(settings, "pad_token", pad) != 0) raise_no_memory();
    if (!file || !*class) return file;
    check_kind(file, *class);
    return keep_what_class_reads(file, *class);
}

static json_t *describe_other_files(const tg_small_files *files, const tg_tokenizer_class *class,
                                    json_t *settings) {
    bool wants_pair = class && class->is_byte_level;
    if (wants_pair && has(files, "vocab.json") && has(files, "merges.txt"))
        return tg_describe_bpe(tg_small_files_json(files, "vocab.json", 0), load_merges(files));
    if (!wants_pair && has(files, "tokenizer.model"))
        return tg_describe_sentencepiece(files, !class, settings);
    tg_raise(TG_ERROR_IO, "it has no tokenizer.json, nor %s, which its class %s reads instead",
             wants_pair ? "vocab.json with merges.txt" : "tokenizer.model",
             class ? class->name : TG_GENERAL_TOKENIZER_CLASS);
    return NULL;
}

static void follow_class(json_t *description, const tg_tokenizer_class *class, json_t *settings) {
    const char *defaults[][2] = {{"bos_token", class->bos},
                                 {"eos_token", class->eos},
                                 {"unk_token", class->unk},
                                 {"pad_token", class->pad},
                                 {"mask_token", class->mask}};
    int failed = 0;
    for (size_t i = 0; i < TG_LENGTH(defaults); i++)
        if (defaults[i][1] && !json_object_get(settings, defaults[i][0]))
            failed |= json_object_set_new(settings, defaults[i][0], json_string(defaults[i][1]));
    if (failed | class->add_rules(description, settings)) raise_no_memory();
}

static void note_special_tokens(json_t *description, json_t *settings) {
    const char *keys[][2] = {{"bos_token", "bos_token_id"},
                             {"eos_token", "eos_token_id"},
                             {"pad_token", "pad_token_id"}};
    int failed = json_object_set_new(description, "named_tokens", tg_name_special_tokens(settings));
    for (size_t i = 0; i < TG_LENGTH(keys); i++) {
        json_t *id = tg_special_token_id(description, json_object_get(settings, keys[i][0]));
        failed |= json_object_set(description, keys[i][1], id ? id : json_null());
    }
    if (failed) raise_no_memory();
}

/* Turns "add_bos_token" and "add_eos_token" into a post-processor. This is only for a folder
 * without tokenizer.json, since transformers otherwise ignores both settings. */
static void add_template(json_t *description, const json_t *settings) {
    json_t *items = json_pack("[{s{ss si}}]", "Sequence", "id", "A", "type_id", 0);
    json_t *specials = json_object();
    const char *ends[][3] = {{"add_bos_token", "bos_token", "bos_token_id"},
                             {"add_eos_token", "eos_token", "eos_token_id"}};
    int failed = 0;
    for (size_t i = 0; i < TG_LENGTH(ends); i++) {
        const char *text = tg_part_text(json_object_get(description, "named_tokens"), ends[i][1]);
        json_t *id = json_object_get(description, ends[i][2]);
        if (!tg_part_flag(settings, ends[i][0]) || !json_is_integer(id)) continue;
        failed |= json_array_insert_new(
            items, i == 0 ? 0 : json_array_size(items),
            json_pack("{s{ss si}}", "SpecialToken", "id", text, "type_id", 0));
        failed |= json_object_set_new(
            specials, text, json_pack("{ss s[O] s[s]}", "id", text, "ids", id, "tokens", text));
    }
    json_t *pair = json_pack("[{s{ss si}} {s{ss si}}]", "Sequence", "id", "A", "type_id", 0,
                             "Sequence", "id", "B", "type_id", 1);
    failed |= json_object_set_new(description, "post_processor",
                                  json_pack("{ss so so so}", "type", "TemplateProcessing", "single",
                                            items, "pair", pair, "special_tokens", specials));
    if (failed) raise_no_memory();
}

json_t *tg_describe_tokenizer(const tg_small_files *files, const json_t *config) {
    tg_scope scope = tg_scope_begin();
    json_t *settings = tg_read_tokenizer_settings(files), *description = NULL;
    check_settings(settings);
    const tg_tokenizer_class *class = tg_choose_tokenizer_class(files, settings, config);
    if (tg_error() == TG_OK)
        description = has(files, "tokenizer.json") ? describe_one_file(files, &class, settings)
                                                   : describe_other_files(files, class, settings);
    if (tg_error() == TG_OK && !description) raise_no_memory();
    if (tg_error() == TG_OK) {
        if (class) follow_class(description, class, settings);
        tg_add_tokens(description, files, settings,
                      (tg_adding_rules){!class, class && class->resets_specials});
        note_special_tokens(description, settings);
        if (!has(files, "tokenizer.json")) add_template(description, settings);
    }
    json_decref(settings);
    if (tg_scope_pass(scope) == TG_OK) return description;
    json_decref(description);
    return NULL;
}

tg_tokenizer *tg_tokenizer_from_files(const tg_small_files *files, const json_t *config) {
    char *source = tg_text("the tokenizer in %s", files->folder ? files->folder : "memory");
    if (!source) return NULL;
    tg_scope scope = tg_scope_begin();
    json_t *description = tg_describe_tokenizer(files, config);
    tg_tokenizer *tokenizer = description ? tg_tokenizer_from_json(description) : NULL;
    json_decref(description);
    tg_scope_pass_in(scope, source);
    free(source);
    return tokenizer;
}

tg_tokenizer *tg_tokenizer_load(const char *folder) {
    if (!folder) {
        tg_raise(TG_ERROR_ARGUMENT, "tg_tokenizer_load: the folder is NULL");
        return NULL;
    }
    tg_scope scope = tg_scope_begin();
    tg_small_files files = {0};
    char *path = tg_text("%s/config.json", folder);
    json_t *config = path && tg_file_exists(path) ? tg_load_json(path) : NULL;
    if (tg_read_tokenizer_files(&files, folder) == TG_OK && !tg_has_tokenizer(&files))
        tg_raise(TG_ERROR_IO, "%s is no folder with a tokenizer", folder);
    tg_tokenizer *tokenizer = tg_error() == TG_OK ? tg_tokenizer_from_files(&files, config) : NULL;
    tg_small_files_free(&files);
    json_decref(config);
    free(path);
    tg_scope_pass(scope);
    return tokenizer;
}
