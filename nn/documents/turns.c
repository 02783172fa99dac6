/* An answer runs from the end of its generation prompt to the token that ends its turn.
 *
 * To render every prefix of a conversation would take quadratic time, and would go wrong where a
 * template rewrites earlier turns. So this works on the whole text, in which each byte's origin
 * tells the *pieces* of the messages from the *gaps* that the template has written between them.
 * The generation prompt is sought only in the gap before an answer, and the end token only in the
 * gap after it. Nothing that a message says can therefore pass for either. */
#include "nn/documents/turns.h"

#include "io/jinja/strings.h"
#include "io/support.h"

typedef struct {
    size_t start, end;
} extent;

typedef struct {
    extent bytes;
    tg_jinja_origin origin;
} piece;

/* What the template writes from the end of a message's last piece to the end of the generation
 * prompt. Templates such as DeepSeek-R1's write only the start of it before a finished answer. */
typedef struct {
    tg_jinja_value text;
    size_t matched; /* so many of its bytes were found when it was rendered */
} opening;

typedef struct {
    tg_chat *chat;
    tg_jinja_run *run;
    const tg_conversation *conversation;
    tg_jinja_value text;
    const tg_encoded_text *tokens;
    bool *trained;

    piece *pieces;
    size_t piece_count;
    size_t *pieces_left;                /* for each origin, how many lie at or after `next` */
    size_t next;                        /* the first piece that has not been passed */
    size_t done;                        /* where the latest answer ends */
    opening openings[TG_SPEAKER_COUNT]; /* by who spoke before the answer */
    int32_t end_of_call; /* the token that has ended a turn with tool calls, or negative */
} marker;

static const size_t NOWHERE = SIZE_MAX;

/* The first token that ends after this offset. */
static size_t token_at(const marker *self, size_t offset) {
    size_t low = 0, high = self->tokens->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (self->tokens->spans[middle].end > offset)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static bool starts_before(const marker *self, size_t token, size_t offset) {
    return token < self->tokens->count && self->tokens->spans[token].start < offset;
}

/* As in transformers, a token that has any of these bytes is trained. */
static void train(const marker *self, extent bytes) {
    if (bytes.start >= bytes.end) return;
    for (size_t i = token_at(self, bytes.start); starts_before(self, i, bytes.end); i++)
        self->trained[i] = true;
}

/* Where the bytes end whose origins agree with the one at `start` in the bits of `mask`. */
static size_t end_of_stretch(tg_jinja_value text, size_t start, tg_jinja_origin mask) {
    const tg_jinja_origin *origins = tg_jinja_origins(text);
    size_t end = start + 1;
    while (end < text.size && ((origins[end] ^ origins[start]) & mask) == 0) end++;
    return end;
}

static bool has_weight(const marker *self, size_t answer) {
    return tg_has_weight(self->run, self->conversation->messages.items[answer]);
}

static bool has_weightless_message(const marker *self, extent bytes) {
    const tg_jinja_origin *origins = tg_jinja_origins(self->text);
    for (size_t at = bytes.start; at < bytes.end; at = end_of_stretch(self->text, at, UINT16_MAX)) {
        size_t origin = origins[at] & (TG_JINJA_GENERATED - 1);
        if (origin >= TG_FIRST_MESSAGE_ORIGIN &&
            !has_weight(self, origin - TG_FIRST_MESSAGE_ORIGIN))
            return true;
    }
    return false;
}

static void mark_generation_blocks(const marker *self) {
    const tg_jinja_origin *origins = tg_jinja_origins(self->text);
    size_t prompt_end = self->conversation->prompt_count > 0 ? self->text.size : 0;
    for (; prompt_end > 0; prompt_end--) {
        size_t origin = origins[prompt_end - 1] & (TG_JINJA_GENERATED - 1);
        if (origin >= TG_FIRST_MESSAGE_ORIGIN &&
            origin < TG_FIRST_MESSAGE_ORIGIN + self->conversation->prompt_count)
            break;
    }
    for (size_t at = 0, end; at < self->text.size; at = end) {
        end = end_of_stretch(self->text, at, TG_JINJA_GENERATED);
        if ((origins[at] & TG_JINJA_GENERATED) && at >= prompt_end &&
            !has_weightless_message(self, (extent){at, end}))
            train(self, (extent){at, end});
    }
}

static void find_pieces(marker *self) {
    const tg_jinja_origin *origins = tg_jinja_origins(self->text);
    size_t origin_count = TG_FIRST_MESSAGE_ORIGIN + self->conversation->messages.size, capacity = 0;
    self->pieces_left = tg_jinja_allocate(self->run, origin_count, sizeof *self->pieces_left);
    memset(self->pieces_left, 0, origin_count * sizeof *self->pieces_left);
    for (size_t at = 0, end; at < self->text.size; at = end) {
        end = end_of_stretch(self->text, at, UINT16_MAX);
        if (origins[at] == 0) continue;
        if (self->piece_count == capacity)
            self->pieces = tg_jinja_grow(self->run, self->pieces, &capacity, sizeof *self->pieces);
        self->pieces[self->piece_count++] = (piece){{at, end}, origins[at]};
        self->pieces_left[origins[at]]++;
    }
}

/* Past the last piece, it is above every origin. */
static size_t next_origin(const marker *self) {
    return self->next < self->piece_count ? self->pieces[self->next].origin : SIZE_MAX;
}

static void pass_piece(marker *self) {
    self->pieces_left[self->pieces[self->next++].origin]--;
}

static extent gap_before_next(const marker *self) {
    return (extent){self->next > 0 ? self->pieces[self->next - 1].bytes.end : 0,
                    self->next < self->piece_count ? self->pieces[self->next].bytes.start
                                                   : self->text.size};
}

/* Leaves out the start of a tag at the end of a partial match: "<think>" and "<tool_call>" agree in
 * two bytes only by chance. */
static size_t without_open_tag(tg_jinja_value wanted, size_t size) {
    for (size_t at = size; at > 0 && wanted.text[at - 1] != '>'; at--)
        if (wanted.text[at - 1] == '<') return at - 1;
    return size;
}

/* The first of the longest starts of `wanted` in the gap. A whole one may reach into the answer. */
static extent longest_match(const marker *self, extent gap, tg_jinja_value wanted) {
    size_t from = gap.start > self->done ? gap.start : self->done;
    extent best = {from, from};
    if (gap.start + wanted.size < self->done) gap.start = self->done - wanted.size;
    for (size_t at = gap.start; at < gap.end && best.end - best.start < wanted.size; at++) {
        size_t size = 0;
        while (size < wanted.size && at + size < self->text.size &&
               self->text.text[at + size] == wanted.text[size])
            size++;
        tg_jinja_spend_on_bytes(self->run, size);
        if (size < wanted.size && at + size > gap.end) size = gap.end - at;
        if (size < wanted.size) size = without_open_tag(wanted, size);
        if (size > best.end - best.start && at + size >= self->done) best = (extent){at, at + size};
    }
    return best;
}

/* A prefix is rendered only when the opening of an earlier answer does not fit this one. */
static size_t find_start(marker *self, size_t answer, extent gap) {
    const tg_jinja_value *messages = self->conversation->messages.items;
    opening *known =
        &self->openings[answer > 0 ? tg_speaker_of(self->run, messages[answer - 1]) : TG_SYSTEM];
    if (known->text.type == TG_JINJA_STRING) {
        extent match = longest_match(self, gap, known->text);
        if (match.end - match.start >= known->matched) return match.end;
    }
    tg_jinja_value prompt = tg_chat_try(self->chat, self->conversation, answer, true),
                   tail = tg_chat_tail(prompt);
    if (prompt.type == TG_JINJA_ABSENT) return gap.end;
    extent match = longest_match(self, gap, tail);
    *known = (opening){tail, match.end - match.start};
    return match.end == match.start && tail.size > 0 ? gap.end : match.end;
}

/* The first token in these bytes that is special, and is `id` unless that is negative. */
static size_t find_special(const marker *self, extent bytes, int32_t id) {
    for (size_t i = token_at(self, bytes.start); starts_before(self, i, bytes.end); i++) {
        int32_t found = self->tokens->ids[i];
        tg_jinja_spend(self->run, 1);
        if (id >= 0 ? found == id : tg_token_is_special(self->chat->tokenizer, found)) return i;
    }
    return NOWHERE;
}

static size_t end_of_text_in(const marker *self, extent gap, tg_jinja_value wanted) {
    size_t found =
        tg_jinja_search(self->run, tg_jinja_substring(self->text, 0, gap.end), gap.start, wanted);
    return found == SIZE_MAX ? NOWHERE : found + wanted.size;
}

/* A turn with tool calls may have an end token of its own. It is the last special token that the
 * template writes if the conversation stops there, or else the one that comes next. */
static size_t find_end_of_call(marker *self, size_t answer, extent gap) {
    tg_jinja_value tail =
        tg_chat_tail(tg_chat_try(self->chat, self->conversation, answer + 1, false));
    size_t end = tail.type == TG_JINJA_ABSENT
                     ? NOWHERE
                     : end_of_text_in(self, (extent){gap_before_next(self).start, gap.end}, tail);
    if (end == NOWHERE) return NOWHERE;
    size_t last = NOWHERE;
    for (size_t token; (token = find_special(self, (extent){gap.start, end}, -1)) != NOWHERE;
         last = token)
        gap.start = self->tokens->spans[token].end;
    if (last == NOWHERE) last = find_special(self, gap, -1);
    if (last == NOWHERE) return end;
    self->end_of_call = self->tokens->ids[last];
    return self->tokens->spans[last].end;
}

static size_t find_end(marker *self, size_t answer, extent gap) {
    const tg_chat *chat = self->chat;
    bool has_calls = tg_has_tool_calls(self->run, self->conversation->messages.items[answer]);
    const int32_t known[] = {chat->end_of_turn, has_calls ? self->end_of_call : -1,
                             chat->end_within};
    for (size_t i = 0; i < TG_LENGTH(known); i++) {
        size_t token = known[i] < 0 ? NOWHERE : find_special(self, gap, known[i]);
        if (token != NOWHERE) return self->tokens->spans[token].end;
    }
    size_t end = NOWHERE;
    if (chat->end_of_turn < 0 && *chat->closing)
        end = end_of_text_in(self, gap, tg_jinja_string(chat->closing));
    if (end == NOWHERE && has_calls) end = find_end_of_call(self, answer, gap);
    if (end != NOWHERE) return end;
    size_t token = find_special(self, gap, -1);
    return token == NOWHERE ? NOWHERE : self->tokens->spans[token].end;
}

/* Marks an answer up to the next piece of another message. It may have no piece of its own, as when
 * it is empty, or calls a function with no arguments. */
static void mark_part(marker *self, size_t answer, size_t start) {
    size_t first = self->next;
    while (next_origin(self) == TG_FIRST_MESSAGE_ORIGIN + answer) pass_piece(self);
    extent gap = gap_before_next(self);
    if (gap.start < start) gap.start = start < gap.end ? start : gap.end;
    size_t end = find_end(self, answer, gap);
    if (end == NOWHERE && self->next == first) return;
    self->done = end == NOWHERE ? gap.start : end;
    if (answer >= self->conversation->prompt_count && has_weight(self, answer))
        train(self, (extent){start, self->done});
}

/* A special token may take in the white space after it, as Phi-3's do, and so an answer's start. */
static size_t past_special(const marker *self, size_t start) {
    size_t token = token_at(self, start);
    bool is_within = starts_before(self, token, start) &&
                     tg_token_is_special(self->chat->tokenizer, self->tokens->ids[token]);
    return is_within ? self->tokens->spans[token].end : start;
}

static void mark_answer(marker *self, size_t answer) {
    size_t origin = TG_FIRST_MESSAGE_ORIGIN + answer;
    while (next_origin(self) < origin) pass_piece(self);
    mark_part(self, answer, past_special(self, find_start(self, answer, gap_before_next(self))));
    /* Gemma 4 puts the results of an answer's tool calls before its text. */
    while (self->pieces_left[origin] > 0) {
        while (next_origin(self) != origin) pass_piece(self);
        mark_part(self, answer, gap_before_next(self).end);
    }
}

void tg_mark_answers(tg_chat *chat, const tg_conversation *conversation, tg_jinja_value text,
                     const tg_encoded_text *tokens, bool *trained) {
    marker self = {.chat = chat,
                   .run = &chat->run,
                   .conversation = conversation,
                   .text = text,
                   .tokens = tokens,
                   .trained = trained,
                   .end_of_call = -1};
    if (tg_jinja_has_generation_blocks(tg_chat_template_for(chat, conversation))) {
        mark_generation_blocks(&self);
        return;
    }
    find_pieces(&self);
    for (size_t i = 0; i < conversation->messages.size; i++)
        if (tg_speaker_of(self.run, conversation->messages.items[i]) == TG_ASSISTANT)
            mark_answer(&self, i);
}
