/* Making a tokenizer from a model's files. They come in several forms, so they are first turned
 * into one description, the JSON of a tokenizer.json, by the rules with which AutoTokenizer of
 * transformers 5 loads a folder. */
#include <stdlib.h>
#include <string.h>

#include "io/support.h"
#include "io/text.h"
#include "io/tokenizer/added_tokens.h"
#include "io/tokenizer/bpe.h"
#include "io/tokenizer/tokenizer.h"
#include "io/tokenizer/words.h"

/* Takes over both values. */
static json_t *describe_byte_level(json_t *vocabulary, json_t *merges, bool adds_space) {
    json_t *byte_level = json_pack("{ss sb sb}", "type", "ByteLevel", "add_prefix_space",
                                   adds_space, "trim_offsets", true);
    json_t *description = json_pack("{ss s[] so so s{ss so so}}", "version", "1.0", "added_tokens",
                                    "pre_tokenizer", json_copy(byte_level), "decoder", byte_level,
                                    "model", "type", "BPE", "vocab", vocabulary, "merges", merges);
    if (!description) tg_raise(TG_ERROR_MEMORY, "no memory for the tokenizer");
    return description;
}

json_t *tg_describe_byte_tokenizer(void) {
    json_t *vocabulary = json_object();
    for (int byte = 0; byte < 256; byte++) {
        char spelling[2];
        size_t size = tg_spell((tg_bytes){&(unsigned char){(unsigned char)byte}, 1}, spelling);
        json_object_setn_new(vocabulary, spelling, size, json_integer(byte));
    }
    return describe_byte_level(vocabulary, json_array(), false);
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

/* A class with rules of its own takes from a tokenizer.json only its vocabulary, its merges and its
 * post-processor. The general classes take that file as it is. */
typedef struct {
    const char *name;
    const char *model_types; /* those that imply the class, each between spaces */
    const char *bos, *pad;   /* the default special tokens, besides the one that ends a text */
    const char *words;       /* the pattern of a word; NULL is GPT-2's */
    bool composes, drops_post_processor, resets_specials;
} tokenizer_class;

static const char end_of_text[] = "<|endoftext|>", general_class[] = "PreTrainedTokenizerFast";

static const tokenizer_class classes_with_rules[] = {
    {"GPT2Tokenizer", " gpt2 gpt_neo gptj codegen opt phi starcoder2 ", .bos = end_of_text},
    {"GPTNeoXTokenizer", " gpt_neox mpt olmo olmoe mamba mamba2 ", .bos = end_of_text,
     .pad = "<|padding|>", .composes = true, .drops_post_processor = true},
    {"Qwen2Tokenizer", " qwen2 qwen2_moe qwen3 qwen3_moe ", .pad = end_of_text,
     .words = "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}|"
              " ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+",
     .composes = true, .resets_specials = true},
};

/* The classes that take tokenizer.json as it is. LlamaTokenizer does so when the file is
 * byte-level, which is the only kind that we read. */
static const char *const general_classes[] = {"PreTrainedTokenizer", "TokenizersBackend",
                                              "PythonBackend", "BloomTokenizer", "LlamaTokenizer"};

static bool is_class(const char *given, const char *name) {
    size_t size = strlen(name);
    return strncmp(given, name, size) == 0 && (!given[size] || strcmp(given + size, "Fast") == 0);
}

static bool lists(const char *words, const char *word) {
    for (const char *at = words; *word && (at = strstr(at + 1, word));)
        if (at[-1] == ' ' && at[strlen(word)] == ' ') return true;
    return false;
}

static const char *class_named_in(const json_t *file) {
    return json_string_value(json_object_get(file, "tokenizer_class"));
}

/* The tokenizer's class according to config.json. NULL for a model_type whose class we do not
 * know. */
static const char *class_implied_by(const json_t *config, const tg_small_files *files) {
    if (class_named_in(config)) return class_named_in(config);
    const char *type = json_string_value(json_object_get(config, "model_type"));
    for (size_t i = 0; type && i < TG_LENGTH(classes_with_rules); i++)
        if (lists(classes_with_rules[i].model_types, type)) return classes_with_rules[i].name;
    if (has(files, "tokenizer.json")) return general_class;
    return !type || strcmp(type, "llama") == 0 ? classes_with_rules[0].name : NULL;
}

void tg_keep_tokenizer_class(const tg_small_files *files, const json_t *beside, json_t *config) {
    const char *type = json_string_value(json_object_get(beside, "model_type"));
    const char *name = class_implied_by(beside, files);
    /* A class that is not known here keeps its model's name, by which it is then refused. */
    json_t *kept = json_string(name ? name : type);
    bool is_known =
        class_named_in(beside) || has(files, "tokenizer.json") || has(files, "merges.txt");
    json_object_del(config, "tokenizer_class");
    tg_scope scope = tg_scope_begin();
    json_t *settings = tg_read_tokenizer_settings(files);
    tg_scope_end(scope);
    if (!class_named_in(settings) && is_known) json_object_set(config, "tokenizer_class", kept);
    json_decref(settings);
    json_decref(kept);
}

/* NULL for a general class, and after an error. */
static const tokenizer_class *find_class(const char *name) {
    for (size_t i = 0; name && i < TG_LENGTH(classes_with_rules); i++)
        if (is_class(name, classes_with_rules[i].name)) return &classes_with_rules[i];
    for (size_t i = 0; name && i < TG_LENGTH(general_classes); i++)
        if (is_class(name, general_classes[i])) return NULL;
    tg_raise(
        TG_ERROR_FORMAT,
        "the tokenizer_class %s is not supported, only %s, GPT2Tokenizer, GPTNeoXTokenizer and "
        "Qwen2Tokenizer",
        name ? name : "of this model_type", general_class);
    return NULL;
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
    return strcmp(tg_part_type(pre_tokenizer), "ByteLevel") == 0;
}

/* Takes over both values. */
static json_t *describe_by_class(const tokenizer_class *class, json_t *vocabulary, json_t *merges,
                                 const json_t *settings) {
    json_t *description = describe_byte_level(
        vocabulary, merges, json_is_true(json_object_get(settings, "add_prefix_space")));
    int failed = 0;
    if (class->composes)
        failed |= json_object_set_new(description, "normalizer", json_pack("{ss}", "type", "NFC"));
    if (class->words) {
        json_t *byte_level = json_object_get(description, "pre_tokenizer");
        failed |= json_object_set_new(byte_level, "use_regex", json_false());
        failed |=
            json_object_set_new(description, "pre_tokenizer",
                                json_pack("{ss s[{ss ss s{ss}} O]}", "type", "Sequence",
                                          "pretokenizers", "type", "Split", "behavior", "Isolated",
                                          "pattern", "Regex", class->words, byte_level));
    }
    if (failed) tg_raise(TG_ERROR_MEMORY, "no memory for the tokenizer");
    return description;
}

/* A file that is not byte-level BPE is left as it is, so that it is refused for what it has. */
static json_t *describe_one_file(const tg_small_files *files, const tokenizer_class *class,
                                 const json_t *settings) {
    json_t *file = tg_small_files_json(files, "tokenizer.json", 0);
    const json_t *model = json_object_get(file, "model");
    json_t *vocabulary = json_object_get(model, "vocab"),
           *merges = json_object_get(model, "merges");
    if (!class || !vocabulary || !merges || !is_byte_level(json_object_get(file, "pre_tokenizer")))
        return file;
    json_t *description =
        describe_by_class(class, json_incref(vocabulary), json_incref(merges), settings);
    json_object_set(description, "added_tokens", json_object_get(file, "added_tokens"));
    if (!class->drops_post_processor)
        json_object_set(description, "post_processor", json_object_get(file, "post_processor"));
    json_decref(file);
    return description;
}

static json_t *describe_files(const tg_small_files *files, const tokenizer_class *class,
                              const json_t *settings) {
    if (has(files, "tokenizer.json")) return describe_one_file(files, class, settings);
    if (has(files, "tokenizer.model") && !has(files, "vocab.json"))
        tg_raise(TG_ERROR_FORMAT, "it is SentencePiece, and only byte-level BPE is supported");
    else if (!has(files, "vocab.json") || !has(files, "merges.txt"))
        tg_raise(TG_ERROR_IO, "it has no tokenizer.json, nor vocab.json with merges.txt");
    else if (!class)
        tg_raise(TG_ERROR_IO, "its tokenizer_class needs a tokenizer.json");
    else
        return describe_by_class(class, tg_small_files_json(files, "vocab.json", 0),
                                 load_merges(files), settings);
    return NULL;
}

static void give_default_specials(const tokenizer_class *class, json_t *settings) {
    const char *defaults[][2] = {{"bos_token", class->bos},
                                 {"eos_token", end_of_text},
                                 {"unk_token", end_of_text},
                                 {"pad_token", class->pad}};
    for (size_t i = 0; i < TG_LENGTH(defaults); i++)
        if (defaults[i][1] && !json_object_get(settings, defaults[i][0]))
            json_object_set_new(settings, defaults[i][0], json_string(defaults[i][1]));
}

static void note_special_id(json_t *description, const json_t *token, const char *key) {
    json_t *id = tg_special_token_id(description, token);
    json_object_set(description, key, id ? id : json_null());
}

/* Turns "add_bos_token" and "add_eos_token" into a post-processor. This is only for a folder
 * without tokenizer.json, since transformers otherwise ignores both settings. */
static void add_template(json_t *description, const json_t *settings) {
    json_t *items = json_pack("[{s{}}]", "Sequence"), *specials = json_object();
    const char *ends[][2] = {{"add_bos_token", "bos_token_id"}, {"add_eos_token", "eos_token_id"}};
    int failed = 0;
    for (size_t i = 0; i < TG_LENGTH(ends); i++) {
        json_t *id = json_object_get(description, ends[i][1]);
        if (!json_is_true(json_object_get(settings, ends[i][0])) || json_is_null(id)) continue;
        failed |= json_array_insert_new(items, i == 0 ? 0 : json_array_size(items),
                                        json_pack("{s{ss}}", "SpecialToken", "id", ends[i][1]));
        failed |= json_object_set_new(specials, ends[i][1], json_pack("{s[O]}", "ids", id));
    }
    failed |= json_object_set_new(description, "post_processor",
                                  json_pack("{ss so so}", "type", "TemplateProcessing", "single",
                                            items, "special_tokens", specials));
    if (failed) tg_raise(TG_ERROR_MEMORY, "no memory for the tokenizer");
}

json_t *tg_describe_tokenizer(const tg_small_files *files, const json_t *config) {
    tg_scope scope = tg_scope_begin();
    json_t *settings = tg_read_tokenizer_settings(files);
    check_settings(settings);
    const char *name = class_named_in(settings);
    const tokenizer_class *class = find_class(name ? name : class_implied_by(config, files));
    json_t *description = tg_error() == TG_OK ? describe_files(files, class, settings) : NULL;
    if (description) {
        if (class) give_default_specials(class, settings);
        tg_add_tokens(description, files, settings,
                      (tg_adding_rules){!class, class && class->resets_specials});
        note_special_id(description, json_object_get(settings, "bos_token"), "bos_token_id");
        note_special_id(description, json_object_get(settings, "eos_token"), "eos_token_id");
        note_special_id(description, json_object_get(settings, "pad_token"), "pad_token_id");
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
