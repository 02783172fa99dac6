/* Parsing expressions by recursive descent, from the tightest binding to the loosest. */
#include "io/jinja/builtins.h"
#include "io/jinja/parser.h"

typedef tg_jinja_node node;

enum { MAX_VARIABLES = 1024 };

node *tg_jinja_new_node(tg_jinja_parser *self, tg_jinja_node_kind kind, node *first, node *second) {
    node *made = tg_jinja_allocate(self->lexer.run, 1, sizeof *made);
    *made = (node){.kind = kind, .line = self->lexer.token_line, .first = first, .second = second};
    return made;
}

static node *constant(tg_jinja_parser *self, tg_jinja_value value) {
    node *made = tg_jinja_new_node(self, TG_JINJA_CONSTANT_NODE, NULL, NULL);
    /* Threads share the template, so none may extend its strings in place. */
    made->value = value.type == TG_JINJA_STRING ? tg_jinja_bytes(value.text, value.size) : value;
    return made;
}

bool tg_jinja_sees(const tg_jinja_parser *self, const char *word) {
    return (self->lexer.kind == TG_JINJA_NAME_TOKEN ||
            self->lexer.kind == TG_JINJA_OPERATOR_TOKEN) &&
           tg_jinja_is_text(self->lexer.token, word);
}

static bool sees_next(const tg_jinja_parser *self, const char *word) {
    tg_jinja_parser ahead = *self;
    tg_jinja_next_token(&ahead.lexer);
    return tg_jinja_sees(&ahead, word);
}

bool tg_jinja_accept(tg_jinja_parser *self, const char *word) {
    if (!tg_jinja_sees(self, word)) return false;
    tg_jinja_next_token(&self->lexer);
    return true;
}

void tg_jinja_unexpected(tg_jinja_parser *self, const char *expected) {
    tg_jinja_value found = self->lexer.token;
    tg_jinja_run *run = self->lexer.run;
    if (self->lexer.kind == TG_JINJA_LITERAL_TOKEN)
        tg_jinja_fail(run, "expected %s, and found %s", expected, tg_jinja_type_phrase(found));
    tg_jinja_fail(run, "expected %s, and found '%.*s'", expected, TG_JINJA_QUOTED(found));
}

void tg_jinja_expect(tg_jinja_parser *self, const char *word) {
    if (!tg_jinja_accept(self, word)) tg_jinja_unexpected(self, word);
}

tg_jinja_value tg_jinja_parse_name(tg_jinja_parser *self) {
    if (self->lexer.kind != TG_JINJA_NAME_TOKEN) tg_jinja_unexpected(self, "a name");
    tg_jinja_value name = self->lexer.token;
    tg_jinja_next_token(&self->lexer);
    return name;
}

node *tg_jinja_parse_variable(tg_jinja_parser *self) {
    tg_jinja_run *run = self->lexer.run;
    tg_jinja_value *names = &self->template->names;
    node *made = tg_jinja_new_node(self, TG_JINJA_VARIABLE_NODE, NULL, NULL);
    made->value = tg_jinja_parse_name(self);
    size_t at = 0;
    while (at < names->size && !tg_jinja_equal(run, names->items[at], made->value)) at++;
    if (at == MAX_VARIABLES) tg_jinja_exceed(run, MAX_VARIABLES, "names of variables");
    if (at == names->size) tg_jinja_push(run, names, made->value);
    made->variable = (int)at;
    return made;
}

/* Whether a list that `closing` ends has another item. */
static bool has_more(tg_jinja_parser *self, const char *closing, bool is_first) {
    if (!is_first && !tg_jinja_sees(self, closing) && !tg_jinja_accept(self, ","))
        tg_jinja_unexpected(self, closing);
    return !tg_jinja_accept(self, closing);
}

static node *parse_collection(tg_jinja_parser *self, tg_jinja_node_kind kind, const char *closing) {
    node *made = tg_jinja_new_node(self, kind, NULL, NULL);
    for (node **last = &made->first; has_more(self, closing, last == &made->first);
         last = &(*last)->next) {
        *last = tg_jinja_parse_expression(self);
        if (kind != TG_JINJA_DICT_NODE) continue;
        tg_jinja_expect(self, ":");
        last = &(*last)->next;
        *last = tg_jinja_parse_expression(self);
    }
    return made;
}

static node *parse_literal(tg_jinja_parser *self) {
    tg_jinja_lexer *lexer = &self->lexer;
    tg_jinja_value value = lexer->token;
    for (tg_jinja_next_token(lexer);
         value.type == TG_JINJA_STRING && lexer->kind == TG_JINJA_LITERAL_TOKEN &&
         lexer->token.type == TG_JINJA_STRING;
         tg_jinja_next_token(lexer))
        tg_jinja_append(lexer->run, &value, lexer->token);
    return constant(self, value);
}

static node *parse_primary(tg_jinja_parser *self) {
    if (self->lexer.kind == TG_JINJA_LITERAL_TOKEN) return parse_literal(self);
    if (tg_jinja_accept(self, "true") || tg_jinja_accept(self, "True"))
        return constant(self, tg_jinja_boolean(true));
    if (tg_jinja_accept(self, "false") || tg_jinja_accept(self, "False"))
        return constant(self, tg_jinja_boolean(false));
    if (tg_jinja_accept(self, "none") || tg_jinja_accept(self, "None"))
        return constant(self, tg_jinja_empty(TG_JINJA_NONE));
    if (self->lexer.kind == TG_JINJA_NAME_TOKEN) return tg_jinja_parse_variable(self);
    if (tg_jinja_accept(self, "[")) return parse_collection(self, TG_JINJA_LIST_NODE, "]");
    if (tg_jinja_accept(self, "{")) return parse_collection(self, TG_JINJA_DICT_NODE, "}");
    if (!tg_jinja_accept(self, "(")) tg_jinja_unexpected(self, "an expression");
    node *inner = tg_jinja_sees(self, ")")
                      ? tg_jinja_new_node(self, TG_JINJA_TUPLE_NODE, NULL, NULL)
                      : tg_jinja_parse_tuple(self, true);
    tg_jinja_expect(self, ")");
    return inner;
}

/* After their "(". */
static node *parse_arguments(tg_jinja_parser *self) {
    node *first = NULL;
    bool has_keywords = false;
    for (node **last = &first; has_more(self, ")", !first); last = &(*last)->next) {
        tg_jinja_value keyword = tg_jinja_empty(TG_JINJA_ABSENT);
        if (tg_jinja_sees(self, "*"))
            tg_jinja_fail(self->lexer.run, "*arguments are not supported");
        if (tg_jinja_accept(self, "**")) {
            keyword = tg_jinja_string("**");
        } else if (self->lexer.kind == TG_JINJA_NAME_TOKEN && sees_next(self, "=")) {
            keyword = tg_jinja_parse_name(self);
            tg_jinja_expect(self, "=");
        } else if (has_keywords) {
            tg_jinja_unexpected(self, "an argument with a name");
        }
        has_keywords = keyword.type == TG_JINJA_STRING;
        *last = tg_jinja_parse_expression(self);
        (*last)->keyword = keyword;
    }
    return first;
}

static node *parse_bound(tg_jinja_parser *self) {
    return tg_jinja_sees(self, ":") || tg_jinja_sees(self, "]")
               ? constant(self, tg_jinja_empty(TG_JINJA_NONE))
               : tg_jinja_parse_expression(self);
}

static node *parse_subscript(tg_jinja_parser *self, node *owner) {
    if (tg_jinja_sees(self, "]")) tg_jinja_unexpected(self, "an index");
    node *start = parse_bound(self);
    bool is_slice = tg_jinja_accept(self, ":");
    if (is_slice) {
        start->next = parse_bound(self);
        start->next->next = tg_jinja_accept(self, ":")
                                ? parse_bound(self)
                                : constant(self, tg_jinja_empty(TG_JINJA_NONE));
    }
    node *made =
        tg_jinja_new_node(self, is_slice ? TG_JINJA_SLICE_NODE : TG_JINJA_ITEM_NODE, owner, start);
    tg_jinja_expect(self, "]");
    return made;
}

static node *parse_postfixes(tg_jinja_parser *self, node *left) {
    for (;;) {
        if (tg_jinja_accept(self, "[")) {
            left = parse_subscript(self, left);
        } else if (tg_jinja_accept(self, "(")) {
            left = tg_jinja_new_node(self, TG_JINJA_CALL_NODE, left, NULL);
            left->second = parse_arguments(self);
        } else if (!tg_jinja_accept(self, ".")) {
            return left;
        } else if (self->lexer.token.type == TG_JINJA_INTEGER) {
            left = tg_jinja_new_node(self, TG_JINJA_ITEM_NODE, left, parse_literal(self));
        } else {
            left = tg_jinja_new_node(self, TG_JINJA_ATTRIBUTE_NODE, left, NULL);
            left->value = tg_jinja_parse_name(self);
            left->builtin = tg_jinja_find_builtin(tg_jinja_dict_methods, left->value);
        }
    }
}

node *tg_jinja_parse_filter(tg_jinja_parser *self, node *input) {
    node *made = tg_jinja_new_node(self, TG_JINJA_FILTER_NODE, input, NULL);
    made->value = tg_jinja_parse_name(self);
    made->builtin = tg_jinja_find_filter(made->value);
    if (tg_jinja_accept(self, "(")) made->second = parse_arguments(self);
    return made;
}

/* A test's one argument needs no brackets, as in "x is divisibleby 3". */
static node *parse_test(tg_jinja_parser *self, node *input) {
    bool is_negated = tg_jinja_accept(self, "not");
    node *made = tg_jinja_new_node(self, TG_JINJA_TEST_NODE, input, NULL);
    made->value = tg_jinja_parse_name(self);
    made->builtin = tg_jinja_find_builtin(tg_jinja_tests, made->value);
    bool is_operand = self->lexer.kind == TG_JINJA_NAME_TOKEN ||
                      self->lexer.kind == TG_JINJA_LITERAL_TOKEN || tg_jinja_sees(self, "[") ||
                      tg_jinja_sees(self, "{");
    if (tg_jinja_accept(self, "("))
        made->second = parse_arguments(self);
    else if (is_operand && !tg_jinja_sees(self, "else") && !tg_jinja_sees(self, "or") &&
             !tg_jinja_sees(self, "and"))
        made->second = parse_postfixes(self, parse_primary(self));
    return is_negated ? tg_jinja_new_node(self, TG_JINJA_NOT_NODE, made, NULL) : made;
}

static node *binary(tg_jinja_parser *self, tg_jinja_operator operation, node *left) {
    node *made = tg_jinja_new_node(self, TG_JINJA_BINARY_NODE, left, NULL);
    made->operation = operation;
    return made;
}

static node *parse_signed(tg_jinja_parser *self) {
    bool is_negative = tg_jinja_accept(self, "-");
    if (!is_negative && !tg_jinja_accept(self, "+"))
        return parse_postfixes(self, parse_primary(self));
    node *made =
        binary(self, TG_JINJA_SIGN, constant(self, tg_jinja_integer(is_negative ? -1 : 1)));
    tg_jinja_descend(self->lexer.run);
    made->second = parse_signed(self);
    tg_jinja_ascend(self->lexer.run);
    return made;
}

static node *parse_filtered(tg_jinja_parser *self) {
    for (node *left = parse_signed(self);;) {
        if (tg_jinja_accept(self, "|"))
            left = tg_jinja_parse_filter(self, left);
        else if (tg_jinja_accept(self, "is"))
            left = parse_test(self, left);
        else
            return left;
    }
}

static bool accept_operator(tg_jinja_parser *self, tg_jinja_operator first, tg_jinja_operator last,
                            tg_jinja_operator *found) {
    for (*found = first; *found <= last; ++*found)
        if (tg_jinja_accept(self, tg_jinja_operator_words[*found])) return true;
    return false;
}

static node *parse_arithmetic(tg_jinja_parser *self, size_t level) {
    static const tg_jinja_operator levels[][2] = {{TG_JINJA_ADD, TG_JINJA_SUBTRACT},
                                                  {TG_JINJA_JOIN, TG_JINJA_JOIN},
                                                  {TG_JINJA_MULTIPLY, TG_JINJA_REMAINDER},
                                                  {TG_JINJA_POWER, TG_JINJA_POWER}};
    if (level == sizeof levels / sizeof *levels) return parse_filtered(self);
    node *left = parse_arithmetic(self, level + 1);
    for (tg_jinja_operator operation;
         accept_operator(self, levels[level][0], levels[level][1], &operation);) {
        left = binary(self, operation, left);
        left->second = parse_arithmetic(self, level + 1);
    }
    return left;
}

static node *parse_comparison(tg_jinja_parser *self) {
    node *left = parse_arithmetic(self, 0), *first = NULL;
    for (node **last = &first;; last = &(*last)->next) {
        tg_jinja_operator operation = TG_JINJA_NOT_IN;
        if (tg_jinja_accept(self, "not"))
            tg_jinja_expect(self, "in");
        else if (!accept_operator(self, TG_JINJA_EQUAL, TG_JINJA_IN, &operation))
            break;
        *last = binary(self, operation, NULL);
        (*last)->second = parse_arithmetic(self, 0);
    }
    return first ? tg_jinja_new_node(self, TG_JINJA_CHAIN_NODE, left, first) : left;
}

static node *parse_not(tg_jinja_parser *self) {
    tg_jinja_descend(self->lexer.run);
    node *made = tg_jinja_accept(self, "not")
                     ? tg_jinja_new_node(self, TG_JINJA_NOT_NODE, parse_not(self), NULL)
                     : parse_comparison(self);
    tg_jinja_ascend(self->lexer.run);
    return made;
}

static node *parse_and(tg_jinja_parser *self) {
    node *left = parse_not(self);
    while (tg_jinja_accept(self, "and"))
        left = tg_jinja_new_node(self, TG_JINJA_AND_NODE, left, parse_not(self));
    return left;
}

static node *parse_or(tg_jinja_parser *self) {
    node *left = parse_and(self);
    while (tg_jinja_accept(self, "or"))
        left = tg_jinja_new_node(self, TG_JINJA_OR_NODE, left, parse_and(self));
    return left;
}

node *tg_jinja_parse_expression(tg_jinja_parser *self) {
    tg_jinja_descend(self->lexer.run);
    node *left = parse_or(self);
    while (tg_jinja_accept(self, "if")) {
        left = tg_jinja_new_node(self, TG_JINJA_CHOICE_NODE, parse_or(self), left);
        if (tg_jinja_accept(self, "else")) left->third = tg_jinja_parse_expression(self);
    }
    tg_jinja_ascend(self->lexer.run);
    return left;
}

node *tg_jinja_parse_tuple(tg_jinja_parser *self, bool allows_if) {
    node *first = allows_if ? tg_jinja_parse_expression(self) : parse_or(self);
    if (!tg_jinja_sees(self, ",")) return first;
    for (node *last = first; tg_jinja_accept(self, ","); last = last->next) {
        if (self->lexer.kind == TG_JINJA_TAG_END || tg_jinja_sees(self, ")")) break;
        last->next = allows_if ? tg_jinja_parse_expression(self) : parse_or(self);
    }
    return tg_jinja_new_node(self, TG_JINJA_TUPLE_NODE, first, NULL);
}
