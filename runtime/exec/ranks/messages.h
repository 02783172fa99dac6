/* Tiles that pass between ranks. StarPU orders each among the tasks as a read at one end and a
 * write at the other, so it leaves as soon as it is computed, while the workers go on.
 *
 * All ranks list the same messages in the same order, and each keeps those that it has a part in.
 * The graph lock is held. */
#ifndef TG_RUNTIME_EXEC_RANKS_MESSAGES_H
#define TG_RUNTIME_EXEC_RANKS_MESSAGES_H

#include "runtime/exec/ranks/group.h"
#include "runtime/exec/replay.h"

/* Both need StarPU running. */
void tg_messages_start(void);
void tg_messages_stop(void);

/* Of tiles, by this rank, since tg_init. */
int64_t tg_bytes_sent(void);

typedef struct tg_messages tg_messages;

/* NULL after raising an error. */
tg_messages *tg_messages_new(void);

/* Lists a message if rank `to` lacks the buffer's content, and notes in `location` that it will
 * have it. `task` is the first to need it. False after raising an error. */
bool tg_messages_add(tg_messages *messages, const tg_buffer *buffer, tg_location *location, int to,
                     int task);

/* Frees this rank's copy of a buffer after the messages. False after raising an error. */
bool tg_messages_abandon(tg_messages *messages, const tg_buffer *buffer);

/* Keeps the replay from ending before its messages have. */
void tg_messages_join_replay(tg_messages *messages, tg_replay *replay);

/* Hands StarPU the messages for the tasks up to this one. The rest ignore NULL too. */
void tg_messages_post_until(tg_messages *messages, int task, int priority);

/* Either ends the caller's use of it. The first posts what is left. */
void tg_messages_post_all(tg_messages *messages);
void tg_messages_discard(tg_messages *messages);

#endif
