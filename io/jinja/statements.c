/* Parsing a template's tags. Any that would reach beyond it, such as "include", is refused. */
#include <stdlib.h>

#include "io/jinja/parser.h"
#include "io/support.h"
#include "io/text.h"

typedef tg_jinja_node node;

enum { MAX_TEMPLATE_KIB = 512 };

static node *parse_body(tg_jinja_parser *self, const char *closing);

static void end_tag(tg_jinja_parser *self) {
    if (self->lexer.kind != TG_JINJA_TAG_END) tg_jinja_unexpected(self, "the end of the tag");
    tg_jinja_next_token(&self->lexer);
}

/* From the end of an opening tag to the name of the tag that ends or divides its block. */
static node *parse_block(tg_jinja_parser *self, const char *closing, bool is_in_loop) {
    bool was_in_loop = self->is_in_loop;
    tg_jinja_accept(self, ":");
    end_tag(self);
    self->is_in_loop = is_in_loop;
    node *body = parse_body(self, closing);
    self->is_in_loop = was_in_loop;
    return body;
}

static void parse_captured(tg_jinja_parser *self, node *capture, const char *closing) {
    capture->first = parse_block(self, closing, false);
    tg_jinja_expect(self, closing);
}

static node *parse_target(tg_jinja_parser *self);

static node *parse_one_target(tg_jinja_parser *self) {
    if (!tg_jinja_accept(self, "(")) return tg_jinja_parse_variable(self);
    tg_jinja_descend(self->lexer.run);
    node *inner = parse_target(self);
    tg_jinja_ascend(self->lexer.run);
    tg_jinja_expect(self, ")");
    return inner;
}

static node *parse_target(tg_jinja_parser *self) {
    node *first = parse_one_target(self);
    if (!tg_jinja_sees(self, ",")) return first;
    for (node *last = first; tg_jinja_accept(self, ",") && !tg_jinja_sees(self, ")");
         last = last->next)
        last->next = parse_one_target(self);
    return tg_jinja_new_node(self, TG_JINJA_TUPLE_NODE, first, NULL);
}

static void parse_if(tg_jinja_parser *self, node *made) {
    node **last = &made->first;
    do {
        *last = tg_jinja_new_node(self, TG_JINJA_IF_NODE, tg_jinja_parse_tuple(self, false), NULL);
        (*last)->second = parse_block(self, "endif", self->is_in_loop);
        last = &(*last)->next;
    } while (tg_jinja_accept(self, "elif"));
    if (tg_jinja_accept(self, "else"))
        *last = tg_jinja_new_node(self, TG_JINJA_IF_NODE, NULL,
                                  parse_block(self, "endif", self->is_in_loop));
    tg_jinja_expect(self, "endif");
}

static void parse_for(tg_jinja_parser *self, node *made) {
    node *head = made->first =
        tg_jinja_new_node(self, TG_JINJA_FOR_HEAD_NODE, parse_target(self), NULL);
    tg_jinja_expect(self, "in");
    head->second = tg_jinja_parse_tuple(self, false);
    if (tg_jinja_accept(self, "if")) head->third = tg_jinja_parse_expression(self);
    if (tg_jinja_sees(self, "recursive"))
        tg_jinja_fail(self->lexer.run, "a 'recursive' loop is not supported");
    made->second = parse_block(self, "endfor", true);
    if (tg_jinja_accept(self, "else")) made->third = parse_block(self, "endfor", self->is_in_loop);
    tg_jinja_expect(self, "endfor");
}

static void parse_set(tg_jinja_parser *self, node *made) {
    made->first = parse_target(self);
    if (made->first->kind == TG_JINJA_VARIABLE_NODE && tg_jinja_accept(self, ".")) {
        made->first = tg_jinja_new_node(self, TG_JINJA_ATTRIBUTE_NODE, made->first, NULL);
        made->first->value = tg_jinja_parse_name(self);
    }
    if (tg_jinja_accept(self, "=")) {
        made->second = tg_jinja_parse_tuple(self, true);
        return;
    }
    node *capture = made->second = tg_jinja_new_node(self, TG_JINJA_CAPTURE_NODE, NULL, NULL);
    while (tg_jinja_accept(self, "|")) made->second = tg_jinja_parse_filter(self, made->second);
    parse_captured(self, capture, "endset");
}

static void parse_filter_block(tg_jinja_parser *self, node *made) {
    node *capture = made->first = tg_jinja_new_node(self, TG_JINJA_CAPTURE_NODE, NULL, NULL);
    do made->first = tg_jinja_parse_filter(self, made->first);
    while (tg_jinja_accept(self, "|"));
    parse_captured(self, capture, "endfilter");
}

static void parse_macro(tg_jinja_parser *self, node *made) {
    const node *name = tg_jinja_parse_variable(self);
    made->value = name->value;
    made->variable = name->variable;
    tg_jinja_expect(self, "(");
    for (node **last = &made->first; !tg_jinja_accept(self, ")"); last = &(*last)->next) {
        if (last != &made->first) tg_jinja_expect(self, ",");
        *last = tg_jinja_parse_variable(self);
        if (tg_jinja_accept(self, "=")) (*last)->first = tg_jinja_parse_expression(self);
    }
    made->second = parse_block(self, "endmacro", false);
    tg_jinja_expect(self, "endmacro");
}

static void parse_generation(tg_jinja_parser *self, node *made) {
    self->template->has_generation_blocks = true;
    made->first = tg_jinja_new_node(self, TG_JINJA_CAPTURE_NODE, NULL, NULL);
    parse_captured(self, made->first, "endgeneration");
}

static void parse_jump(tg_jinja_parser *self, node *made) {
    if (!self->is_in_loop)
        tg_jinja_fail(self->lexer.run, "'%s' is outside a loop",
                      made->kind == TG_JINJA_BREAK_NODE ? "break" : "continue");
}

static node *parse_tag(tg_jinja_parser *self) {
    static const struct {
        const char *name;
        tg_jinja_node_kind kind;
        void (*parse)(tg_jinja_parser *self, node *made);
    } tags[] = {{"if", TG_JINJA_IF_NODE, parse_if},
                {"for", TG_JINJA_FOR_NODE, parse_for},
                {"set", TG_JINJA_SET_NODE, parse_set},
                {"filter", TG_JINJA_OUTPUT_NODE, parse_filter_block},
                {"macro", TG_JINJA_MACRO_NODE, parse_macro},
                {"generation", TG_JINJA_GENERATION_NODE, parse_generation},
                {"break", TG_JINJA_BREAK_NODE, parse_jump},
                {"continue", TG_JINJA_CONTINUE_NODE, parse_jump}};
    for (size_t i = 0; i < TG_LENGTH(tags); i++) {
        if (!tg_jinja_accept(self, tags[i].name)) continue;
        node *made = tg_jinja_new_node(self, tags[i].kind, NULL, NULL);
        tags[i].parse(self, made);
        end_tag(self);
        return made;
    }
    if (self->lexer.kind != TG_JINJA_NAME_TOKEN) tg_jinja_unexpected(self, "the name of a tag");
    tg_jinja_fail(self->lexer.run, "the tag '%.*s' is not supported",
                  TG_JINJA_QUOTED(self->lexer.token));
}

static node *parse_output(tg_jinja_parser *self) {
    node *made = tg_jinja_new_node(self, TG_JINJA_OUTPUT_NODE, NULL, NULL);
    if (self->lexer.kind == TG_JINJA_TEXT_TOKEN) {
        made->first = tg_jinja_new_node(self, TG_JINJA_CONSTANT_NODE, NULL, NULL);
        made->first->value = self->lexer.token;
        tg_jinja_next_token(&self->lexer);
    } else {
        tg_jinja_next_token(&self->lexer);
        made->first = tg_jinja_parse_tuple(self, true);
        end_tag(self);
    }
    return made;
}

static bool sees_end_of_body(const tg_jinja_parser *self) {
    return tg_jinja_sees(self, "else") || tg_jinja_sees(self, "elif") ||
           (self->lexer.kind == TG_JINJA_NAME_TOKEN &&
            strncmp(self->lexer.token.text, "end", 3) == 0);
}

/* `closing` is NULL for the whole template. */
static node *parse_body(tg_jinja_parser *self, const char *closing) {
    tg_jinja_lexer *lexer = &self->lexer;
    node *first = NULL;
    tg_jinja_descend(lexer->run);
    for (node **last = &first; lexer->kind != TG_JINJA_SOURCE_END; last = &(*last)->next) {
        bool is_block = lexer->kind == TG_JINJA_BLOCK_START;
        if (is_block) tg_jinja_next_token(lexer);
        if (is_block && sees_end_of_body(self)) break;
        *last = is_block ? parse_tag(self) : parse_output(self);
    }
    tg_jinja_ascend(lexer->run);
    if (closing && lexer->kind == TG_JINJA_SOURCE_END)
        tg_jinja_fail(lexer->run, "the template ends where '%s' was expected", closing);
    if (!closing && lexer->kind != TG_JINJA_SOURCE_END)
        tg_jinja_fail(lexer->run, "'%.*s' belongs to no block", TG_JINJA_QUOTED(lexer->token));
    return first;
}

typedef struct {
    tg_jinja_template *template;
    tg_jinja_value source;
} parsing;

static void parse_template(void *context) {
    const parsing *job = context;
    tg_jinja_template *template = job->template;
    tg_jinja_run *run = &template->memory;
    if (job->source.size > MAX_TEMPLATE_KIB << 10)
        tg_jinja_exceed(run, MAX_TEMPLATE_KIB, "KiB for a chat template");
    if (tg_utf8_valid_size(job->source.text, job->source.size) < job->source.size)
        tg_jinja_fail(run, "the chat template is not UTF-8");
    template->names = tg_jinja_empty(TG_JINJA_LIST);
    tg_jinja_push(run, &template->names, tg_jinja_string("loop"));
    tg_jinja_parser parser = {.lexer = tg_jinja_start_lexer(run, job->source),
                              .template = template};
    template->statements = parse_body(&parser, NULL);
}

tg_jinja_template *tg_jinja_parse(const char *source, size_t size) {
    parsing job = {tg_zeroed(1, sizeof *job.template), tg_jinja_bytes(source, size)};
    if (!job.template) return NULL;
    tg_jinja_restart(&job.template->memory, 0);
    tg_scope scope = tg_scope_begin();
    tg_jinja_try(&job.template->memory, parse_template, &job);
    if (tg_scope_pass(scope) == TG_OK) return job.template;
    tg_jinja_template_free(job.template);
    return NULL;
}

void tg_jinja_template_free(tg_jinja_template *template) {
    if (template) tg_jinja_run_free(&template->memory);
    free(template);
}

bool tg_jinja_has_generation_blocks(const tg_jinja_template *template) {
    return template->has_generation_blocks;
}
