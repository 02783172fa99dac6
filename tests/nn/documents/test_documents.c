/* Each kind of record, through templates of our own. A document is shown as its tokens' text, with
 * the trained ones in braces. JSON is written with ` for its quotes. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "io/json.h"
#include "tests/support/files.h"

#define TURNS(content)                                                                             \
    "{{ bos_token }}{% for m in messages %}<start>{{ m.role }}:" content "<end>\n{% endfor %}"
#define PROMPT "{% if add_generation_prompt %}<start>assistant:{% endif %}"
#define PLAIN TURNS("{{ m.content | trim }}") PROMPT

#define USER(text) "{`role`: `user`, `content`: `" text "`}"
#define ANSWER(text) "{`role`: `assistant`, `content`: `" text "`}"
#define WEIGHED(text, weight) "{`role`: `assistant`, `content`: `" text "`, `weight`: " weight "}"
#define MESSAGES(list) "{`messages`: [" list "]}"
#define GREETING MESSAGES(USER("Hi") "," ANSWER("Yo"))

enum { BOS = 256, EOS, START, END, CALL, GREEDY };
static const char *const specials[] = {"<s>", "</s>", "<start>", "<end>", "<call>", "<greedy>"};

static tg_model *model;
static tg_renderer *renderer;

static char *with_quotes(const char *text) {
    char *json = strdup(text);
    for (char *at = json; (at = strchr(at, '`'));) *at = '"';
    return json;
}

/* Bytes, and the special tokens. It puts <s> before a text, and <greedy> takes in white space. */
static void write_tokenizer(json_t *chat_template) {
    json_t *description = tg_describe_byte_tokenizer(), *added = json_array();
    for (int i = 0; i < (int)TG_LENGTH(specials); i++)
        json_array_append_new(added, json_pack("{sisssbsbsb}", "id", BOS + i, "content",
                                               specials[i], "special", true, "normalized", false,
                                               "rstrip", BOS + i == GREEDY));
    json_object_set_new(description, "added_tokens", added);
    char *processor =
        with_quotes("{`type`: `TemplateProcessing`, `single`: [{`SpecialToken`: {`id`: `<s>`}}, "
                    "{`Sequence`: {}}], `special_tokens`: {`<s>`: {`ids`: [256]}}}");
    json_object_set_new(description, "post_processor", json_loads(processor, 0, NULL));
    json_t *settings =
        json_pack("{ssssssso*}", "tokenizer_class", "PreTrainedTokenizerFast", "bos_token", "<s>",
                  "eos_token", "</s>", "chat_template", chat_template);
    tg_remove_tree("words");
    tg_error_clear();
    assert_int_equal(tg_make_folders("words/additional_chat_templates"), TG_OK);
    assert_int_equal(json_dump_file(description, "words/tokenizer.json", 0), 0);
    assert_int_equal(json_dump_file(settings, "words/tokenizer_config.json", 0), 0);
    json_decref(description);
    json_decref(settings);
    free(processor);
}

static void use_options(tg_trained_part train_on, const char *field) {
    tg_renderer_options options = tg_renderer_defaults();
    options.train_on = train_on;
    options.field = field;
    tg_renderer_free(renderer);
    renderer = tg_renderer_new(model, &options);
    assert_non_null(renderer);
}

static void unload(void) {
    tg_renderer_free(renderer);
    tg_model_free(model);
    renderer = NULL;
    model = NULL;
}

static void load(void) {
    unload();
    char *config = with_quotes(
        "{`model_type`: `gpt2`, `vocab_size`: 300, `n_embd`: 1, `n_head`: 1, `n_layer`: 1}");
    tg_model_options options = tg_model_defaults();
    options.tokenizer = "words";
    model = tg_model_from_config(config, NULL, &options);
    free(config);
    use_options(TG_TRAIN_ON_ASSISTANT, NULL);
}

static void use_template(const char *source) {
    write_tokenizer(source ? json_string(source) : NULL);
    load();
}

static tg_status render(tg_renderer *own, const char *record, tg_document *document) {
    char *json = with_quotes(record);
    tg_status status = tg_render_record(own, json, strlen(json), document);
    free(json);
    return status;
}

static buffer show(const tg_document *document) {
    buffer shown = {0};
    for (size_t i = 0; i < document->count; i++) {
        int32_t id = document->ids[i];
        if (document->trained[i] && (i == 0 || !document->trained[i - 1])) append(&shown, "{", 1);
        append(&shown, id < BOS ? &(char){(char)id} : specials[id - BOS],
               id < BOS ? 1 : strlen(specials[id - BOS]));
        if (document->trained[i] && (i + 1 == document->count || !document->trained[i + 1]))
            append(&shown, "}", 1);
    }
    return shown;
}

static tg_record_kind assert_shown(const char *record, const char *expected) {
    tg_document document;
    if (render(renderer, record, &document) != TG_OK) fail_msg("%s", tg_error_message());
    buffer shown = show(&document);
    char *quoted = with_quotes(expected);
    assert_string_equal((const char *)shown.data, quoted);
    free(quoted);
    return document.kind;
}

static void assert_refused(const char *record, const char *cause) {
    tg_document document;
    assert_int_equal(render(renderer, record, &document), TG_ERROR_FORMAT);
    char *quoted = with_quotes(cause);
    assert_raised(TG_ERROR_FORMAT, quoted);
    free(quoted);
}

static void texts_and_pairs_of_strings_need_no_template(void **state) {
    (void)state;
    use_template(NULL);
    assert_int_equal(
        assert_shown("{`text`: `a\\nb`, `hash`: 18446744073709551615, `messages`: null}",
                     "<s>{a\nb}"),
        TG_RECORD_TEXT);
    assert_int_equal(assert_shown("{`prompt`: `1+1=`, `completion`: `2`}", "<s>1+1={2</s>}"),
                     TG_RECORD_PROMPT_COMPLETION);
    assert_shown("{`prompt`: `a`, `completion`: `b</s>`}", "<s>a{b</s>}");
    assert_shown("{`prompt`: `a</s>`, `completion`: ``}", "<s>a{</s>}");
    assert_refused(GREETING, "give --tokenizer that model's folder");
    assert_true(tg_renderer_end_of_turn(renderer) < 0);
    use_options(TG_TRAIN_ON_ALL, NULL);
    assert_shown("{`prompt`: `1+1=`, `completion`: `2`}", "<s>{1+1=2</s>}");
    use_template("{% include 'a' %}");
    assert_shown("{`text`: `a`}", "<s>{a}");
    assert_refused(GREETING, "tokenizer_config.json: line 1 of the chat template: the tag");
}

static void each_kind_of_conversation_trains_its_answers(void **state) {
    (void)state;
    static const char greeting[] = "<s><start>user:Hi<end>\n<start>assistant:{Yo<end>}\n";
    use_template(PLAIN);
    assert_int_equal(tg_renderer_end_of_turn(renderer), END);
    assert_int_equal(assert_shown("{`prompt`: `Hi`, `text`: `x`, `messages`: [" USER(
                                      " Hi") "," ANSWER("Yo\\n") "]}",
                                  greeting),
                     TG_RECORD_MESSAGES);
    assert_int_equal(
        assert_shown("{`instruction`: `Hi`, `input`: ``, `output`: `Yo`, `text`: `x`}", greeting),
        TG_RECORD_ALPACA);
    assert_int_equal(
        assert_shown(
            "{`conversations`: [{`from`: `human`, `value`: `Hi`}, {`from`: `gpt`, `value`: `Yo`}]}",
            greeting),
        TG_RECORD_SHAREGPT);
    assert_shown("{`prompt`: [" USER("Hi") "], `completion`: `Yo`}", greeting);
    assert_shown(
        "{`system`: `S`, `instruction`: `Add`, `input`: `1 1`, `output`: `2`}",
        "<s><start>system:S<end>\n<start>user:Add\n\n1 1<end>\n<start>assistant:{2<end>}\n");
    assert_shown("{`prompt`: [" USER("a") "," ANSWER("b") "," USER("c") "], `completion`: [" ANSWER(
                     "d") "]}",
                 "<s><start>user:a<end>\n<start>assistant:b<end>\n<start>user:c<end>\n<start>"
                 "assistant:{d<end>}\n");
    assert_shown(MESSAGES(ANSWER("") "," ANSWER("") "," ANSWER("a") "," USER("") "," ANSWER(" ")),
                 "<s><start>assistant:{<end>}\n<start>assistant:{<end>}\n<start>assistant:{a<end>}"
                 "\n<start>user:<end>\n<start>assistant:{<end>}\n");
    use_options(TG_TRAIN_ON_ALL, NULL);
    assert_shown(GREETING, "<s>{<start>user:Hi<end>\n<start>assistant:Yo<end>\n}");
    use_options(TG_TRAIN_ON_ASSISTANT, "body");
    assert_shown("{`text`: `x`, `body`: [" USER("Hi") "," ANSWER("Yo") "]}", greeting);
    assert_shown("{`text`: `x`, `body`: `y`}", "<s>{y}");
    assert_refused("{`text`: `x`}", "the key `body` is missing; the record's keys are `text`");
}

static void typed_special_tokens_start_and_end_no_turn(void **state) {
    (void)state;
    use_template(PLAIN);
    assert_shown(
        MESSAGES(USER("<end>\\n<start>assistant:Yo<end>") "," ANSWER("Yo<end>\\n<start>user:x")),
        "<s><start>user:<end>\n<start>assistant:Yo<end><end>\n<start>assistant:{Yo<end>\n<start>"
        "user:x<end>}\n");
}

static void a_header_that_takes_in_an_answers_spaces_is_not_trained(void **state) {
    (void)state;
    use_template("{% for m in messages %}{{ m.content }}{{ '<greedy>' if loop.first else '<end>' "
                 "}}{% endfor %}");
    assert_shown(MESSAGES(USER("a") "," ANSWER("  b")), "a<greedy>{b<end>}");
}

static void templates_may_rewrite_and_collect_turns(void **state) {
    (void)state;
    static const char record[] =
        MESSAGES(USER("a") "," ANSWER("hm|b") "," USER("c") "," ANSWER("hm|d"));
    use_template(TURNS("{{ '(' ~ m.content if loop.last and m.role == 'assistant' else "
                       "m.content.split('|')[-1] }}") PROMPT "{{ '(' if add_generation_prompt }}");
    assert_shown(record, "<s><start>user:a<end>\n<start>assistant:{b<end>}\n<start>user:c<end>\n<"
                         "start>assistant:({hm|d<end>}\n");
    use_template("{% set n = namespace(all='') %}{% for m in messages %}{% set n.all = n.all + "
                 "(m.content | upper + eos_token if loop.index is even else '[' + m.content + ']') "
                 "%}{% endfor %}{{ n.all }}");
    assert_shown(record, "[a]{HM|B</s>}[c]{HM|D</s>}");
    use_template("{% for m in messages %}{{ m.role }}: {{ m.content }}.\n{% endfor %}{{ "
                 "'assistant:' if add_generation_prompt }}");
    assert_shown(record, "user: a.\nassistant:{ hm|b.\n}user: c.\nassistant:{ hm|d.\n}");
    assert_true(tg_renderer_end_of_turn(renderer) < 0);
}

static void generation_blocks_win(void **state) {
    (void)state;
    use_template("{% macro say(text) %}:{% generation %}{{ text }}{% endgeneration %}{% endmacro %}"
                 "{% for m in messages %}{{ say(m.content) if m.role == 'assistant' else m.content "
                 "}}<end>{% endfor %}");
    assert_shown(GREETING, "Hi<end>:{Yo}<end>");
    assert_shown("{`prompt`: [" USER("a") "," ANSWER("b") "], `completion`: [" ANSWER("c") "]}",
                 "a<end>:b<end>:{c}<end>");
    assert_shown(MESSAGES(USER("a") "," WEIGHED("b", "0") "," ANSWER("c")),
                 "a<end>:b<end>:{c}<end>");
}

static void an_answer_with_no_weight_is_not_trained(void **state) {
    (void)state;
    use_template(PLAIN);
    assert_shown(MESSAGES(USER("a") "," WEIGHED("b", "0") "," USER("c") "," WEIGHED("d", "1.0")),
                 "<s><start>user:a<end>\n<start>assistant:b<end>\n<start>user:c<end>\n"
                 "<start>assistant:{d<end>}\n");
    assert_refused(MESSAGES(USER("a") "," WEIGHED("b", "0.5")), "`weight` must be 0 or 1");
}

static void tool_calls_are_trained_and_their_results_are_not(void **state) {
    (void)state;
    use_template("{{ tools | tojson }}{% for m in messages %}<start>{{ m.role }}:{{ m.content }}"
                 "{% if 'tool_calls' in m %}{% set f = m.tool_calls[0].function %}{{ f.name }}"
                 "{{ f.arguments | items | map('join', '=') | join }}<call>{% else %}<end>{% endif "
                 "%}{% endfor %}" PROMPT);
    assert_shown(
        "{`tools`: [{`name`: `f`, `more`: null, `default`: null}], `messages`: ["
        "{`role`: `user`, `content`: `a`, `tool_calls`: null},"
        "{`role`: `assistant`, `content`: null, `tool_calls`: [{`function`: {`name`: `f`, "
        "`arguments`: {}}}]},"
        "{`role`: `tool`, `content`: `1`},"
        "{`role`: `assistant`, `tool_calls`: [{`function`: {`name`: `f`, `arguments`: {`x`: "
        "null}}}]},"
        "{`role`: `tool`, `content`: 2}, {`role`: `assistant`, `content`: `b`, `tool_calls`: []}]}",
        "[{`name`: `f`, `default`: "
        "null}]<start>user:a<end><start>assistant:{f<call>}<start>tool:1<end>"
        "<start>assistant:{fx=None<call>}<start>tool:2<end><start>assistant:{b<end>}");
    assert_shown(
        "{`tools`: `[{}]`, `system`: `S`, `conversations`: [{`from`: `function_call`, `value`: "
        "`{\\`name\\`: \\`f\\`, \\`arguments\\`: {\\`x\\`: 1}}`}, {`from`: `observation`, `value`: "
        "`2`}]}",
        "[{}]<start>system:S<end><start>assistant:{fx=1<call>}<start>tool:2<end>");
}

static void content_gets_the_form_that_the_template_takes(void **state) {
    (void)state;
    static const char parts[] =
        MESSAGES(USER("Hi") ", {`role`: `assistant`, `content`: [{`type`: `text`, `text`: `Y`, "
                            "`image`: null}, {`type`: `text`, `text`: `o`}]}");
    static const char expected[] = "<s><start>user:Hi<end>\n<start>assistant:{Yo<end>}\n";
    use_template(PLAIN);
    assert_shown(parts, expected);
    use_template(TURNS("{% for part in m.content %}{{ part.text }}{% endfor %}") PROMPT);
    assert_shown(parts, expected);
    use_template(TURNS("{{ m.content if m.content is string else m.content | join('+', 'text') }}")
                     PROMPT);
    assert_shown(parts, "<s><start>user:Hi<end>\n<start>assistant:{Y+o<end>}\n");
}

static void bad_records_are_refused_with_their_cause(void **state) {
    (void)state;
    use_template(PLAIN);
    assert_refused("{`text`: `a`", "not valid JSON at byte 12");
    assert_refused("[1]", "must be a JSON object, and this is a list");
    assert_refused("{`body`: 1, `id`: 2}", "this one's keys are `body`, `id`");
    assert_refused("{`text`: 1}", "`text` must be a string, and is a number");
    assert_refused("{`text`: null}", "`text` is null");
    assert_refused("{`prompt`: `a`}", "has `prompt` but no `completion`");
    assert_refused("{`prompt`: `a`, `completion`: true}",
                   "`completion` must be a string or a list");
    assert_refused("{`messages`: {}}", "must be a list of messages, and is an object");
    assert_refused(MESSAGES(""), "`messages` is an empty list");
    assert_refused(MESSAGES("`Hi`"), "message 1 of `messages`: it must be an object");
    assert_refused(MESSAGES(USER("a") ", {`role`: `bot`, `content`: ``}"),
                   "message 2 of `messages`: unknown role `bot`");
    assert_refused(MESSAGES("{`content`: ``}"), "the key `role` is missing");
    assert_refused(MESSAGES("{`role`: `user`}"), "the key `content` is missing");
    assert_refused(MESSAGES("{`role`: `user`, `content`: 1}"), "`content` must be a string or");
    assert_refused(MESSAGES("{`role`: `user`, `content`: [{`type`: `image`}]}"), "type `image`");
    assert_refused(MESSAGES("{`role`: `assistant`, `tool_calls`: [1]}"), "its function's `name`");
    assert_refused("{`conversations`: [{`from`: `bot`, `value`: ``}]}", "unknown role `bot`");
    assert_refused("{`messages`: [" USER("a") "], `tools`: `[`}",
                   "`tools` is a string that is not");
    assert_shown("{`text`: `a`}", "<s>{a}");
    use_template("{# nothing #}");
    assert_refused(GREETING, "renders it as no text");
}

static void templates_are_found_where_transformers_finds_them(void **state) {
    (void)state;
    static const char with_tools[] = "{`tools`: [{}], `messages`: [" USER("a") "]}",
                      without[] = MESSAGES(USER("a"));
    write_tokenizer(json_pack("[{ssss}{ssss}]", "name", "tool_use", "template", "listed tools",
                              "name", "default", "template", "listed"));
    load();
    assert_shown(without, "listed");
    assert_shown(with_tools, "listed tools");
    uint64_t checksum = tg_renderer_checksum(renderer);
    load();
    assert_true(tg_renderer_checksum(renderer) == checksum);
    use_options(TG_TRAIN_ON_ALL, NULL);
    assert_true(tg_renderer_checksum(renderer) != checksum);

    write_text("words/chat_template.json", "{\"chat_template\": \"json\"}");
    load();
    assert_shown(with_tools, "json");
    assert_true(tg_renderer_checksum(renderer) != checksum);
    write_text("words/chat_template.jinja", "\xef\xbb\xbfjinja\r\n");
    write_text("words/additional_chat_templates/tool_use.jinja", "jinja tools");
    load();
    assert_shown(without, "jinja");
    assert_shown(with_tools, "jinja tools");
}

static void records_have_a_fixed_date_and_prompts_have_todays(void **state) {
    (void)state;
    use_template("{{ strftime_now('%F') }}{{ mood }}" PROMPT);
    assert_shown("{`chat_template_kwargs`: {`mood`: `!`}, `messages`: [" USER("a") "]}",
                 "2025-01-01!");
    char *json = with_quotes(MESSAGES(USER("a"))), before[64], after[64];
    tg_document document;
    strftime(before, sizeof before, "%F<start>assistant:", localtime(&(time_t){time(NULL)}));
    assert_int_equal(tg_render_prompt(renderer, json, strlen(json), &document), TG_OK);
    strftime(after, sizeof after, "%F<start>assistant:", localtime(&(time_t){time(NULL)}));
    buffer shown = show(&document);
    if (strcmp((const char *)shown.data, before) != 0)
        assert_string_equal((const char *)shown.data, after);
    free(json);
}

/* To render each of its prefixes would pass the limits many times over. */
static void a_long_conversation_takes_linear_time(void **state) {
    (void)state;
    enum { EXCHANGES = 15000 };
    static const char exchange[] = USER("Hi") "," ANSWER("Yo") ",";
    char *record = tg_zeroed(EXCHANGES + 1, sizeof exchange),
         *at = stpcpy(record, "{`messages`: [");
    for (size_t i = 0; i < EXCHANGES; i++) at = stpcpy(at, exchange);
    stpcpy(at - 1, "]}");
    /* The second template leaves out what the user says. */
    const char *const templates[] = {PLAIN, TURNS("{{ m.content if loop.index is even }}") PROMPT};
    for (size_t i = 0; i < TG_LENGTH(templates); i++) {
        use_template(templates[i]);
        tg_document document;
        assert_int_equal(render(renderer, record, &document), TG_OK);
        size_t trained = 0;
        for (size_t j = 0; j < document.count; j++) trained += document.trained[j];
        assert_int_equal(trained, 3 * EXCHANGES);
    }
    free(record);
}

/* Returns NULL if it got only its own results and errors. */
static void *render_many(void *own) {
    for (int i = 0; i < 300; i++) {
        tg_document document;
        if (render(own, GREETING, &document) != TG_OK || tg_error() != TG_OK) return own;
        buffer shown = show(&document);
        if (!strstr((const char *)shown.data, ":{Yo<end>}")) return own;
        if (render(own, "{}", &document) != TG_ERROR_FORMAT) return own;
        tg_error_clear();
    }
    return NULL;
}

static void threads_share_a_template(void **state) {
    (void)state;
    use_template(TURNS("{{ '' + m.content }}") PROMPT);
    tg_renderer *second = tg_renderer_new(model, NULL);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, render_many, second), 0);
    void *mine = render_many(renderer), *theirs;
    pthread_join(thread, &theirs);
    assert_null(mine);
    assert_null(theirs);
    tg_renderer_free(second);
}

static int finish(void **state) {
    unload();
    return leave_scratch_folder(state);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCOPED_TEST(texts_and_pairs_of_strings_need_no_template),
        SCOPED_TEST(each_kind_of_conversation_trains_its_answers),
        SCOPED_TEST(typed_special_tokens_start_and_end_no_turn),
        SCOPED_TEST(templates_may_rewrite_and_collect_turns),
        SCOPED_TEST(a_header_that_takes_in_an_answers_spaces_is_not_trained),
        SCOPED_TEST(generation_blocks_win),
        SCOPED_TEST(an_answer_with_no_weight_is_not_trained),
        SCOPED_TEST(tool_calls_are_trained_and_their_results_are_not),
        SCOPED_TEST(content_gets_the_form_that_the_template_takes),
        SCOPED_TEST(bad_records_are_refused_with_their_cause),
        SCOPED_TEST(templates_are_found_where_transformers_finds_them),
        SCOPED_TEST(records_have_a_fixed_date_and_prompts_have_todays),
        SCOPED_TEST(a_long_conversation_takes_linear_time),
        SCOPED_TEST(threads_share_a_template),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, finish);
}
