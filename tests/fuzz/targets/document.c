/* An input is a record and a chat template. The document must have the bytes of its text. */
#include "nn/models/model.h"
#include "tests/fuzz/target.h"

static tg_model *model;

static void use_template(tg_bytes source) {
    tg_small_file file = {"chat_template.jinja", source};
    tg_chat_templates_free(model->vocabulary.chat_templates);
    model->vocabulary.chat_templates =
        tg_chat_templates_parse(&(tg_small_files){.files = &file, .count = 1});
}

static void check(const tg_document *document) {
    size_t at = 0;
    REQUIRE(document->count == 0 || !document->trained[0]);
    for (size_t i = 0; i < document->count; i++) {
        tg_bytes bytes = tg_token_bytes(tg_model_tokenizer(model), document->ids[i]);
        REQUIRE(at + bytes.size <= document->text_size);
        REQUIRE(memcmp(document->text + at, bytes.data, bytes.size) == 0);
        at += bytes.size;
    }
    REQUIRE(at == document->text_size);
}

static void run(tg_bytes input) {
    tg_bytes parts[2];
    split_parts(input, parts, 2);
    use_template(parts[1]);
    tg_renderer *renderer = tg_renderer_new(model, NULL);
    REQUIRE(renderer);
    tg_document document;
    if (tg_render_record(renderer, (const char *)parts[0].data, parts[0].size, &document) == TG_OK)
        check(&document);
    tg_renderer_free(renderer);
}

/* Bytes, and two special tokens. */
static void make_model(void) {
    static const char config[] = "{\"model_type\": \"llama\", \"vocab_size\": 258, "
                                 "\"hidden_size\": 2, \"intermediate_size\": 2, "
                                 "\"num_attention_heads\": 1, \"num_hidden_layers\": 1}";
    json_t *description = tg_describe_byte_tokenizer();
    json_object_set_new(description, "added_tokens",
                        json_pack("[{sisssb}{sisssb}]", "id", 256, "content", "<e>", "special",
                                  true, "id", 257, "content", "<c>", "special", true));
    REQUIRE(tg_make_folders("record") == TG_OK &&
            json_dump_file(description, "record/tokenizer.json", 0) == 0);
    put_file("record/tokenizer_config.json",
             LITERAL("{\"tokenizer_class\": \"PreTrainedTokenizerFast\"}"));
    json_decref(description);
    model = tg_model_from_config(config, "record", NULL);
    REQUIRE(model);
}

#define TURNS                                                                                      \
    NEXT_PART "{{ tools }}{% for m in messages %}{{ m.role }}:{{ m.content }}{{ m.tool_calls ~ "   \
              "'<c>' if m.tool_calls else '<e>' }}"                                                \
              "{% endfor %}{{ 'assistant:<a>' if add_generation_prompt }}"

static void start(void) {
    start_one_worker();
    make_model();
    add_text_seed("{`text`:`a`}");
    add_text_seed("{`prompt`:`a`,`completion`:`b`}");
    add_text_seed("{`instruction`:`a`,`input`:`b`,`output`:`c`,`system`:`d`}" TURNS);
    add_text_seed("{`conversations`:[{`from`:`human`,`value`:`a`},{`from`:`function_call`,`value`:{"
                  "`name`:`f`}}],`tools`:`[{}]`}" TURNS);
    add_text_seed("{`messages`:[{`role`:`user`,`content`:[{`type`:`text`,`text`:`a`}]},{`role`:`"
                  "assistant`,`reasoning`:`r`,"
                  "`tool_calls`:[{`function`:{`name`:`f`,`arguments`:{`x`:1}}}]},{`role`:`tool`,`"
                  "content`:`1`},"
                  "{`role`:`assistant`,`content`:``}],`chat_template_kwargs`:{`a`:null}}" TURNS);
    add_text_seed("{`prompt`:[{`role`:`user`,`content`:`a`}],`completion`:`b`}" NEXT_PART
                  "{% for m in messages[::-1] %}{% generation %}{{ m.content }}{% endgeneration "
                  "%}.\n{% endfor %}");
}

const fuzz_target fuzz_document = {"document", start, run};
