/* Messages, each of which carries one buffer from one rank to another. StarPU orders a message
 * among the tasks, as a read at one end and a write at the other. So it leaves as soon as its
 * content is computed, while the workers go on.
 *
 * All ranks list the same messages in the same order, and each keeps those that it sends or
 * receives. The graph lock is held. */
#ifndef TG_RUNTIME_EXEC_RANKS_MESSAGES_H
#define TG_RUNTIME_EXEC_RANKS_MESSAGES_H

#include "runtime/exec/ranks/group.h"
#include "runtime/exec/replay.h"

/* Both need StarPU running. */
void tg_messages_start(void);
void tg_messages_stop(void);

/* The bytes of tiles that this rank has sent since tg_init. */
int64_t tg_bytes_sent(void);

/* The list of the messages of one replay, or of one read. */
typedef struct tg_messages tg_messages;

/* NULL after raising an error. */
tg_messages *tg_messages_new(void);

/* Lists a message if rank `to` lacks the buffer's content, and notes in `location` that it will
 * have it. `task` is the first to need it. False after raising an error. */
bool tg_messages_add(tg_messages *messages, const tg_buffer *buffer, tg_location *location, int to,
                     int task);

/* Has this rank's copy of a buffer freed once the messages have been sent. False after raising an
 * error. */
bool tg_messages_abandon(tg_messages *messages, const tg_buffer *buffer);

/* Makes these the replay's messages, so that it does not end before they have. */
void tg_messages_join_replay(tg_messages *messages, tg_replay *replay);

/* Hands StarPU the messages for the tasks up to this one. This function and the two below do
 * nothing for NULL. */
void tg_messages_post_until(tg_messages *messages, int task, int priority);

/* Either of these ends the caller's use of the list. The first posts the messages that are left,
 * and the second drops them. */
void tg_messages_post_all(tg_messages *messages);
void tg_messages_discard(tg_messages *messages);

#endif
