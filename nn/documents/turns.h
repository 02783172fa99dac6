/* Which of a conversation's tokens are the assistant's. */
#ifndef TG_NN_DOCUMENTS_TURNS_H
#define TG_NN_DOCUMENTS_TURNS_H

#include "nn/documents/chat.h"

/* Sets `trained` for each such token. `text` is the whole conversation, and `tokens` have spans.
 * Call it within tg_jinja_try. */
void tg_mark_answers(tg_chat *chat, const tg_conversation *conversation, tg_jinja_value text,
                     const tg_encoded_text *tokens, bool *trained);

#endif
