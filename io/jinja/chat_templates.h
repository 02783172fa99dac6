/* A model's chat templates, found among its files as transformers finds them. They never change, so
 * any number of threads may share them. */
#ifndef TG_IO_JINJA_CHAT_TEMPLATES_H
#define TG_IO_JINJA_CHAT_TEMPLATES_H

#include "io/jinja/jinja.h"
#include "io/tokenizer/small_files.h"

typedef struct tg_chat_templates tg_chat_templates;

/* NULL only if memory runs out. A template that is missing or broken is an error once it is
 * chosen, since a model may train on plain text without one. */
tg_chat_templates *tg_chat_templates_parse(const tg_small_files *files);
void tg_chat_templates_free(tg_chat_templates *templates);

/* The one named "tool_use" if there are tools and it exists, and otherwise the default. NULL on an
 * error. */
const tg_jinja_template *tg_choose_chat_template(const tg_chat_templates *templates,
                                                 bool has_tools);

#endif
