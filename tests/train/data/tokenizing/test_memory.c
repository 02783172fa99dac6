/* The peak memory of `tilegrad tokenize` must not grow with the corpus. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/command.h"
#include "tests/train/data/tokenizing/corpora.h"

/* The small corpus is enough to fill all the chunks of two threads. To hold the large one, or only
 * its tokens, would take six times the allowance. */
enum { SMALL = 4 << 20, ALLOWANCE_KIB = 6 << 10 };

static long peak_kib_for(const char *name, const char *format, size_t size) {
    write_records(name, format, size);
    pid_t child = fork();
    if (child == 0) {
        dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
        execl(command_path, "tilegrad", "tokenize", "--model", "gpt-mini", "--tokenizer",
              "tokenizer", "--cpus", "2", "--data", name, "--out", "tokens.npy", NULL);
        _exit(1);
    }
    int status;
    struct rusage usage;
    assert_int_equal(wait4(child, &status, 0, &usage), child);
    assert_int_equal(status, 0);
    assert_int_equal(unlink("tokens.npy") | unlink(name), 0);
    return usage.ru_maxrss;
}

static void assert_same_memory(const char *name, const char *format) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    skip(); /* A sanitizer holds on to memory that was freed. */
#endif
    write_tokenizer("tokenizer", false);
    long small = peak_kib_for(name, format, SMALL), large = peak_kib_for(name, format, 10 * SMALL);
    print_message("%s: %ld KiB, and %ld for ten times as much\n", name, small, large);
    assert_true(large < small + ALLOWANCE_KIB);
}

static void ten_times_the_text_takes_the_same_memory(void **state) {
    (void)state;
    assert_same_memory("corpus.txt", "%s %s");
}

static void ten_times_the_records_take_the_same_memory(void **state) {
    (void)state;
    assert_same_memory("corpus.jsonl", "{\"text\": \"%s %s\"}");
    assert_same_memory("corpus.jsonl.gz", "{\"text\": \"%s %s\"}");
}

int main(void) {
    const struct CMUnitTest tests[] = {SCOPED_TEST(ten_times_the_text_takes_the_same_memory),
                                       SCOPED_TEST(ten_times_the_records_take_the_same_memory)};
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
