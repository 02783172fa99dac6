/* What the parsers of expressions and of statements share. */
#ifndef TG_IO_JINJA_PARSER_H
#define TG_IO_JINJA_PARSER_H

#include "io/jinja/lexer.h"
#include "io/jinja/syntax.h"

typedef struct {
    tg_jinja_lexer lexer;
    tg_jinja_template *template;
    bool is_in_loop;
} tg_jinja_parser;

tg_jinja_node *tg_jinja_new_node(tg_jinja_parser *self, tg_jinja_node_kind kind,
                                 tg_jinja_node *first, tg_jinja_node *second);

/* These are about the present token, and `word` is a name or an operator. */
bool tg_jinja_sees(const tg_jinja_parser *self, const char *word);
bool tg_jinja_accept(tg_jinja_parser *self, const char *word);
void tg_jinja_expect(tg_jinja_parser *self, const char *word);
_Noreturn void tg_jinja_unexpected(tg_jinja_parser *self, const char *expected);

tg_jinja_value tg_jinja_parse_name(tg_jinja_parser *self);
tg_jinja_node *tg_jinja_parse_variable(tg_jinja_parser *self);
tg_jinja_node *tg_jinja_parse_expression(tg_jinja_parser *self);

/* An expression, or a tuple of them without brackets. In the head of a loop or a branch, "if" does
 * not continue an expression. */
tg_jinja_node *tg_jinja_parse_tuple(tg_jinja_parser *self, bool allows_if);

/* One filter, after its "|". */
tg_jinja_node *tg_jinja_parse_filter(tg_jinja_parser *self, tg_jinja_node *input);

#endif
