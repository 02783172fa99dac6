/* Tiles that pass between ranks. StarPU orders each among the tasks as a read at one end and a
 * write at the other, so it leaves as soon as it is computed, while the workers go on.
 *
 * All ranks list the same messages in the same order, and each keeps those that it has a part in.
 * The graph lock is held. */
#ifndef TG_RUNTIME_EXEC_RANKS_MESSAGES_H
#define TG_RUNTIME_EXEC_RANKS_MESSAGES_H

#include "runtime/exec/ranks/group.h"
#include "runtime/exec/run.h"

/* Both need StarPU running. */
void tg_mail_start(void);
void tg_mail_stop(void);

/* Of tiles, by this rank, since tg_init. */
int64_t tg_bytes_sent(void);

typedef struct tg_mail tg_mail;

/* NULL after raising an error. */
tg_mail *tg_mail_new(void);

/* Lists a message if rank `to` lacks the buffer's content, and notes in `where` that it will have
 * it. `task` is the first to need it. False after raising an error. */
bool tg_mail_add(tg_mail *mail, const tg_buffer *buffer, tg_custody *where, int to, int task);

/* Frees this rank's copy of a buffer after the messages. False after raising an error. */
bool tg_mail_abandon(tg_mail *mail, const tg_buffer *buffer);

/* Keeps the run from ending before its messages have. */
void tg_mail_join_run(tg_mail *mail, tg_run *run);

/* Hands StarPU the messages for the tasks up to this one. The rest ignore NULL too. */
void tg_mail_post_until(tg_mail *mail, int task, int priority);

/* Either ends the caller's use of it. The first posts what is left. */
void tg_mail_post_all(tg_mail *mail);
void tg_mail_discard(tg_mail *mail);

#endif
