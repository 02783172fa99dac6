/* What each class does, and how AutoTokenizer of transformers 5 chooses among them. */
#include "io/tokenizer/classes.h"

#include "io/support.h"
#include "io/tokenizer/part.h"
#include "io/tokenizer/unicode.h"

static int add_gpt2_rules(json_t *description, const json_t *settings) {
    bool adds_space = tg_part_flag(settings, "add_prefix_space");
    return json_object_set_new(description, "pre_tokenizer", tg_describe_byte_level(adds_space)) |
           json_object_set_new(description, "decoder", tg_describe_byte_level(adds_space));
}

static int add_gpt_neox_rules(json_t *description, const json_t *settings) {
    return add_gpt2_rules(description, settings) |
           json_object_set_new(description, "normalizer", json_pack("{ss}", "type", "NFC"));
}

static int add_qwen2_rules(json_t *description, const json_t *settings) {
    static const char words[] = "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}|"
                                " ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+";
    int failed = add_gpt_neox_rules(description, settings);
    json_t *byte_level = json_object_get(description, "pre_tokenizer");
    failed |= json_object_set_new(byte_level, "use_regex", json_false());
    json_t *sequence =
        json_pack("{ss s[oO]}", "type", "Sequence", "pretokenizers",
                  tg_describe_split("Regex", json_string(words), "Isolated"), byte_level);
    return failed | json_object_set_new(description, "pre_tokenizer", sequence);
}

static int add_byte_fallback(json_t *description, bool strips_space) {
    json_t *model = json_object_get(description, "model");
    int failed = json_object_set_new(model, "byte_fallback", json_true());
    failed |= json_object_set_new(model, "fuse_unk", json_true());
    return failed |
           json_object_set_new(description, "decoder", tg_describe_marks_decoder(strips_space));
}

static int add_llama_rules(json_t *description, const json_t *settings) {
    bool adds_space = !json_is_false(json_object_get(settings, "add_prefix_space"));
    const char *scheme = !adds_space                        ? "never"
                         : tg_part_flag(settings, "legacy") ? "always"
                                                            : "first";
    int failed = json_object_set_new(description, "pre_tokenizer", tg_describe_metaspace(scheme));
    return failed | add_byte_fallback(description, adds_space);
}

/* The class also splits at spaces, of which its normalizer leaves none. */
static int add_gemma_rules(json_t *description, const json_t *settings) {
    json_t *unknown = json_object_get(settings, "unk_token");
    if (json_is_object(unknown)) unknown = json_object_get(unknown, "content");
    json_t *model = json_object_get(description, "model");
    int failed = json_is_string(unknown) ? json_object_set(model, "unk_token", unknown) : 0;
    failed |= json_object_set_new(description, "normalizer",
                                  json_pack("{ss s{ss} ss}", "type", "Replace", "pattern", "String",
                                            " ", "content", TG_SPACE_MARK));
    return failed | add_byte_fallback(description, false);
}

static const char end_of_text[] = "<|endoftext|>";

enum { GPT2, GPT_NEOX, QWEN2, LLAMA, GEMMA };

static const tg_tokenizer_class classes[] = {
    [GPT2] = {"GPT2Tokenizer", " gpt2 gpt_neo gptj codegen opt phi starcoder2 ", add_gpt2_rules,
              .bos = end_of_text, .eos = end_of_text, .unk = end_of_text, .is_byte_level = true},
    [GPT_NEOX] = {"GPTNeoXTokenizer", " gpt_neox mpt olmo olmoe mamba mamba2 ", add_gpt_neox_rules,
                  .bos = end_of_text, .eos = end_of_text, .unk = end_of_text, .pad = "<|padding|>",
                  .is_byte_level = true, .drops_post_processor = true},
    [QWEN2] = {"Qwen2Tokenizer", " qwen2 qwen2_moe qwen3 qwen3_moe ", add_qwen2_rules,
               .eos = end_of_text, .unk = end_of_text, .pad = end_of_text, .is_byte_level = true,
               .resets_specials = true},
    [LLAMA] = {"LlamaTokenizer", " ", add_llama_rules, .bos = "<s>", .eos = "</s>", .unk = "<unk>"},
    [GEMMA] = {"GemmaTokenizer", " gemma gemma2 gemma3 gemma3_text gemma3n gemma3n_text ",
               add_gemma_rules, .bos = "<bos>", .eos = "<eos>", .unk = "<unk>", .pad = "<pad>",
               .mask = "<mask>"},
};

static const char *const general_classes[] = {"PreTrainedTokenizer", "TokenizersBackend",
                                              "PythonBackend", "BloomTokenizer"};

/* These get a general class, whichever the files name. */
static const char general_model_types[] = " mistral ministral mixtral olmo2 olmo3 phi3 phimoe ";

static bool is_class(const char *given, const char *name) {
    size_t size = strlen(name);
    return strncmp(given, name, size) == 0 && (!given[size] || strcmp(given + size, "Fast") == 0);
}

static bool lists(const char *words, const char *word) {
    for (const char *at = words; word && *word && (at = strstr(at + 1, word));)
        if (at[-1] == ' ' && at[strlen(word)] == ' ') return true;
    return false;
}

const char *tg_implied_tokenizer_class(const tg_small_files *files, const json_t *config) {
    const char *named = tg_part_text(config, "tokenizer_class");
    const char *type = tg_part_text(config, "model_type");
    if (named) return named;
    for (size_t i = 0; i < TG_LENGTH(classes); i++)
        if (lists(classes[i].model_types, type)) return classes[i].name;
    if (tg_small_files_find(files, "tokenizer.json") || !tg_small_files_find(files, "vocab.json"))
        return TG_GENERAL_TOKENIZER_CLASS;
    return !type || strcmp(type, "llama") == 0 ? classes[GPT2].name : NULL;
}

static bool mentions_byte_level(const tg_small_files *files) {
    static const char word[] = "\"ByteLevel\"";
    const tg_bytes *file = tg_small_files_find(files, "tokenizer.json");
    return file && memmem(file->data, file->size, word, strlen(word));
}

/* Many published folders name a wrong class, so transformers overrules some. */
const tg_tokenizer_class *tg_choose_tokenizer_class(const tg_small_files *files,
                                                    const json_t *settings, const json_t *config) {
    const char *type = tg_part_text(config, "model_type");
    if (lists(general_model_types, type)) return NULL;
    if (lists(" qwen2 ", type)) return &classes[QWEN2];
    const char *name = tg_part_text(settings, "tokenizer_class");
    if (!name) name = tg_implied_tokenizer_class(files, config);
    if (name && is_class(name, classes[LLAMA].name) && mentions_byte_level(files)) return NULL;
    for (size_t i = 0; name && i < TG_LENGTH(classes); i++)
        if (is_class(name, classes[i].name)) return &classes[i];
    for (size_t i = 0; name && i < TG_LENGTH(general_classes); i++)
        if (is_class(name, general_classes[i])) return NULL;
    tg_raise(TG_ERROR_FORMAT,
             "the tokenizer_class %s is not supported, only %s, GPT2Tokenizer, GPTNeoXTokenizer, "
             "Qwen2Tokenizer, LlamaTokenizer and GemmaTokenizer",
             name ? name : "of this model_type", TG_GENERAL_TOKENIZER_CLASS);
    return NULL;
}
