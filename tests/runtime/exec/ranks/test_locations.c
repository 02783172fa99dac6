/* Which ranks hold a tile, where a set of them takes several words. */
#include "runtime/exec/ranks/messages.h"
#include "runtime/platform/this_machine.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { RANKS = 130, WORDS = 3 };

static void only_the_writer_and_its_readers_hold_a_tile(void **state) {
    (void)state;
    static tg_device devices[RANKS];
    for (int r = 0; r < RANKS; r++) devices[r].rank = r;
    tg_platform_to_fill()->machine = (tg_machine){.device_count = RANKS, .devices = devices};
    tg_set_group(0, RANKS);
    assert_int_equal(tg_holder_words(), WORDS);
    tg_location before = {.holders = (uint64_t[WORDS]){0}},
                after = {.holders = (uint64_t[WORDS]){0}};
    tg_locate_everywhere(&before, 8);
    assert_true(tg_is_held_by(&before, RANKS - 1));

    tg_locate_at_writer(&before, 65);
    tg_copy_location(&after, &before);
    tg_messages *messages = tg_messages_new();
    assert_true(tg_messages_add(messages, &(tg_buffer){0}, &after, 128, 0));
    tg_messages_discard(messages);
    for (int r = 0; r < RANKS; r++) {
        assert_int_equal(tg_is_held_by(&before, r), r == 65);
        assert_int_equal(tg_is_held_by(&after, r), r == 65 || r == 128);
    }
    tg_locate_at_writer(&after, 1);
    for (int r = 0; r < RANKS; r++) assert_int_equal(tg_is_held_by(&after, r), r == 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_writer_and_its_readers_hold_a_tile)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
