/* A template's tokens, with white space handled as Jinja's trim_blocks and lstrip_blocks do. */
#ifndef TG_IO_JINJA_LEXER_H
#define TG_IO_JINJA_LEXER_H

#include "io/jinja/value.h"

typedef enum {
    TG_JINJA_TEXT_TOKEN,
    TG_JINJA_OUTPUT_START,
    TG_JINJA_BLOCK_START,
    TG_JINJA_TAG_END,
    TG_JINJA_NAME_TOKEN,
    TG_JINJA_LITERAL_TOKEN,
    TG_JINJA_OPERATOR_TOKEN,
    TG_JINJA_SOURCE_END
} tg_jinja_token_kind;

/* A copy may be advanced to look ahead. */
typedef struct {
    tg_jinja_run *run;
    tg_jinja_value source; /* with a zero byte after it */
    size_t at;
    int line;
    const char *closing; /* "}}" or "%}" within a tag, and otherwise NULL */
    int open_brackets;

    tg_jinja_token_kind kind; /* of the present token */
    tg_jinja_value token;     /* a literal's value, or any other token's text */
    int token_line;
} tg_jinja_lexer;

/* Copies the source, which must be valid UTF-8, and reads the first token. */
tg_jinja_lexer tg_jinja_start_lexer(tg_jinja_run *run, tg_jinja_value source);
void tg_jinja_next_token(tg_jinja_lexer *self);

#endif
