/* A parsed template: a tree of nodes, which never changes once it is built. */
#ifndef TG_IO_JINJA_SYNTAX_H
#define TG_IO_JINJA_SYNTAX_H

#include "io/jinja/jinja.h"
#include "io/jinja/operators.h"

/* Each comment gives a node's `first`, `second` and `third`. Lists are linked through `next`. */
typedef enum {
    TG_JINJA_CONSTANT_NODE,
    TG_JINJA_VARIABLE_NODE,
    TG_JINJA_LIST_NODE,      /* items */
    TG_JINJA_TUPLE_NODE,     /* items */
    TG_JINJA_DICT_NODE,      /* each key, and then its value */
    TG_JINJA_ATTRIBUTE_NODE, /* owner */
    TG_JINJA_ITEM_NODE,      /* owner, key */
    TG_JINJA_SLICE_NODE,     /* owner, three bounds */
    TG_JINJA_CALL_NODE,      /* function, arguments */
    TG_JINJA_FILTER_NODE,    /* input, arguments */
    TG_JINJA_TEST_NODE,      /* input, arguments */
    TG_JINJA_NOT_NODE,       /* operand */
    TG_JINJA_AND_NODE,       /* left, right */
    TG_JINJA_OR_NODE,        /* left, right */
    TG_JINJA_BINARY_NODE,    /* left, right */
    TG_JINJA_CHAIN_NODE,     /* left, the comparisons as binary nodes with no left */
    TG_JINJA_CHOICE_NODE,    /* condition, value, other value */
    TG_JINJA_CAPTURE_NODE,   /* statements, whose output is the node's value */

    TG_JINJA_OUTPUT_NODE,   /* expression */
    TG_JINJA_IF_NODE,       /* branches, each an if node of a condition (or none) and statements */
    TG_JINJA_FOR_NODE,      /* head, statements, those for no item */
    TG_JINJA_FOR_HEAD_NODE, /* target, items, condition */
    TG_JINJA_SET_NODE,      /* target, expression */
    TG_JINJA_MACRO_NODE, /* parameters, each a variable with its default as `first`; statements */
    TG_JINJA_GENERATION_NODE, /* capture */
    TG_JINJA_BREAK_NODE,
    TG_JINJA_CONTINUE_NODE
} tg_jinja_node_kind;

typedef struct tg_jinja_node {
    tg_jinja_node_kind kind;
    int line;
    int variable; /* its position in the template's `names` */
    tg_jinja_operator operation;
    tg_jinja_value
        value; /* a constant, or the name of a variable, attribute, macro, filter or test */
    tg_jinja_value
        keyword; /* an argument's name; "**" for a dict of them; absent if it is positional */
    const struct tg_jinja_builtin *builtin; /* NULL for a filter or a test that we do not have */
    struct tg_jinja_node *first, *second, *third, *next;
} tg_jinja_node;

/* The first of every template's names. */
enum { TG_JINJA_LOOP_VARIABLE = 0 };

struct tg_jinja_template {
    tg_jinja_run memory;
    tg_jinja_node *statements;
    tg_jinja_value names; /* of all its variables */
    bool has_generation_blocks;
};

#endif
