/* generate --chat: one message and its answer or, on a terminal, a conversation. */
#ifndef TG_CLI_CHAT_H
#define TG_CLI_CHAT_H

#include "cli/continuation.h"

/* Errors go to the scope. */
void tg_chat(tg_generation *generation);

#endif
