/* Tokenizing files, alone or on the ranks that a launcher gives. The expected tokens come from each
 * document by itself, read whole and tokenized on one thread. */
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "tests/train/data/tokenizing/corpora.h"
#include "train/data/tokenizing/tokenize.h"

enum { MIB = 1 << 20, MOST_TOKENS = 8 * MIB };

#define TEXT_RECORD "{\"text\": \"%s\"}"
#define PAIR_RECORD "{\"prompt\": \"%s\", \"completion\": \"%s\"}"

/* Rank 0 makes the call while the others wait. */
#define ONCE(call)                                                                                 \
    do {                                                                                           \
        tg_share_status(TG_OK);                                                                    \
        if (tg_this_rank() == 0) call;                                                             \
        tg_share_status(TG_OK);                                                                    \
    } while (0)

static tg_tokenizing how;
static tg_file_list list;
static tg_tokens tokens;
static tg_tokenized result;
static int32_t expected[MOST_TOKENS];
static int64_t expected_count;

static void use_model(const char *tokenizer, int vocabulary) {
    char *config = tg_text("{\"model_type\": \"gpt2\", \"vocab_size\": %d, \"n_positions\": 8, "
                           "\"n_embd\": 4, \"n_layer\": 1, \"n_head\": 1}",
                           vocabulary);
    tg_model_free(how.model);
    how.model = tg_model_from_config(config, tokenizer, NULL);
    assert_non_null(how.model);
    free(config);
}

/* The names have spaces between them. Those in brackets are left out. */
static void use_files(const char *names) {
    tg_file_list_free(&list);
    list = (tg_file_list){0};
    char *copy = strdup(names), *rest = copy;
    while (rest) {
        tg_listed_file *file = tg_file_list_add(&list, NULL, strsep(&rest, " "));
        if (*file->path == '(')
            file->left_out = "for this test";
        else
            assert_int_equal(tg_recognize_data(file->path, &file->facts), TG_OK);
    }
    free(copy);
}

static tg_status tokenize(void) {
    tg_tokens_free(&tokens);
    tg_file_unmap(&result.index);
    return tg_tokenize_files(&how, &list, &tokens, &result);
}

static void expect_text(const char *text, size_t size) {
    const tg_tokenizer *tokenizer = tg_model_tokenizer(how.model);
    if (expected_count > 0 && expected[expected_count - 1] != END &&
        !tg_tokenizer_is_bytes(tokenizer))
        expected[expected_count++] = END;
    size_t count;
    int32_t *ids = tg_tokenize(tokenizer, text, size, &count);
    memcpy(expected + expected_count, ids, count * sizeof *ids);
    expected_count += (int64_t)count;
    free(ids);
}

static void expect_text_files(void) {
    expected_count = 0;
    static char text[4 * MIB];
    for (size_t i = 0; i < list.count; i++) {
        if (list.files[i].left_out) continue;
        gzFile file = gzopen(list.files[i].path, "r");
        size_t size = (size_t)gzread(file, text, sizeof text);
        size_t mark = size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
        expect_text(text + mark, size - mark);
        gzclose(file);
    }
}

static void assert_tokens(void) {
    assert_int_equal(tokens.count, expected_count);
    for (const tg_token_shard *shard = tokens.shards; shard < tokens.shards + tokens.shard_count;
         shard++) {
        int32_t *ids = calloc((size_t)shard->count, sizeof *ids);
        tg_token_shard_copy(shard, 0, shard->count, ids);
        assert_true(memcmp(ids, expected + shard->first, (size_t)shard->count * sizeof *ids) == 0);
        free(ids);
    }
}

static void assert_tokenizes(bool from_cache) {
    assert_int_equal(tokenize(), TG_OK);
    assert_int_equal(result.was_cached, from_cache);
    assert_tokens();
}

static size_t count_matches(const char *pattern) {
    glob_t found = {0};
    size_t count = glob(pattern, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    globfree(&found);
    return count;
}

static const char *cached_part(int part) {
    static char path[64];
    glob_t found;
    assert_int_equal(glob("cache/*", 0, NULL, &found), 0);
    snprintf(path, sizeof path, "%s/%d.tokens", found.gl_pathv[0], part);
    globfree(&found);
    return path;
}

static ino_t inode_of(const char *path) {
    struct stat file;
    assert_int_equal(stat(path, &file), 0);
    return file.st_ino;
}

/* Puts back the time of modification if `hides` is set. */
static void overwrite(const char *path, off_t place, const char *bytes, bool hides) {
    struct stat before;
    int descriptor = open(path, O_WRONLY);
    assert_int_equal(fstat(descriptor, &before), 0);
    assert_int_equal(pwrite(descriptor, bytes, strlen(bytes), place), strlen(bytes));
    if (hides) futimens(descriptor, (struct timespec[]){before.st_atim, before.st_mtim});
    close(descriptor);
}

static void write_words(const char *path, size_t size) {
    char *text = random_words(&(dice){size}, size);
    write_content(path, text);
    free(text);
}

static double last_share;

static void note_progress(void *context, double share, int64_t count) {
    (void)context, (void)count;
    assert_true(tg_this_rank() == 0 && share >= last_share && share <= 1);
    last_share = share;
}

static void files_of_text_give_the_tokens_of_each_whole(void **state) {
    (void)state;
    ONCE(write_content("ends.txt", "ab<end>"));
    ONCE(write_content("mark.txt", "\xef\xbb\xbf"));
    ONCE(write_words("packed.txt.gz", MIB));
    use_files("mark.txt short.txt (other) ends.txt long.txt packed.txt.gz mark.txt short.txt");
    expect_text_files();
    how.progressed = note_progress;
    assert_tokenizes(false);
    assert_true(result.kind == TG_RECORD_TEXT && result.documents == 7 && !result.examples);
    assert_int_equal(tokens.shards[0].stored.element_size, 2);
    assert_true(tg_this_rank() > 0 || last_share == 1);
    how.progressed = NULL;

    how.cache = NULL;
    use_model("wide", WIDE_TOKEN + 1);
    use_files("long.txt mark.txt");
    expect_text_files();
    assert_tokenizes(false);
    use_model(NULL, 256);
    use_files("short.txt packed.txt.gz mark.txt ends.txt");
    expect_text_files();
    assert_tokenizes(false);
    assert_int_equal(tokens.shards[0].stored.element_size, 1);
}

static void a_text_with_no_seam_is_one_piece(void **state) {
    (void)state;
    char *text = calloc(MIB + MIB / 4, 1);
    memset(text, ' ', MIB + MIB / 8);
    memcpy(text + MIB + MIB / 8, "ab ab ab", sizeof "ab ab ab");
    ONCE(write_content("spaces.txt", text));
    free(text);
    use_files("spaces.txt");
    expect_text_files();
    assert_tokenizes(false);
}

static void records_of_text_are_documents_like_files(void **state) {
    (void)state;
    ONCE(write_records("texts.jsonl.gz", TEXT_RECORD, 3 * MIB));
    ONCE(write_content("none.json", "[]"));
    use_files("none.json texts.jsonl.gz none.json");
    list.files[1].facts.size = 3 * MIB; /* so that it is shared out, though it is small */
    gzFile file = gzopen("texts.jsonl.gz", "r");
    int64_t lines = expected_count = 0;
    for (char line[1024]; gzgets(file, line, sizeof line); lines++)
        expect_text(line + strlen("{\"text\": \""), strlen(line) - strlen("{\"text\": \"\"}\n"));
    gzclose(file);
    assert_tokenizes(false);
    assert_int_equal(result.documents, lines);
}

static void assert_examples_of(uint32_t index, int64_t *seen) {
    tg_renderer *renderer = tg_renderer_new(how.model, &how.rendering);
    FILE *file = fopen(list.files[index].path, "r");
    char line[1024];
    for (int64_t number = 1; fgets(line, sizeof line, file); number++) {
        tg_document document;
        assert_int_equal(tg_render_record(renderer, line, strlen(line), &document), TG_OK);
        int32_t *stored = expected + expected_count, trained = 0;
        for (size_t i = 0; i < document.count; i++) {
            stored[i] = document.ids[i] + (document.trained[i] ? 0 : TG_UNTRAINED_BIT);
            trained += document.trained[i];
        }
        stored[0] += TG_FIRST_TOKEN_BIT;
        uint32_t checksum = (uint32_t)crc32_z(0, (void *)stored, document.count * sizeof *stored);
        tg_example example = {expected_count, number, (int32_t)document.count,
                              trained,        index,  checksum};
        assert_memory_equal(&result.examples[(*seen)++], &example, sizeof example);
        expected_count += example.length;
    }
    fclose(file);
    tg_renderer_free(renderer);
}

static void examples_are_marked_and_indexed(void **state) {
    (void)state;
    ONCE(write_records("few.jsonl", PAIR_RECORD, 1000));
    use_files("(other) few.jsonl pairs.jsonl");
    for (int round = 0; round < 3; round++) {
        if (round == 2) how.rendering.train_on = TG_TRAIN_ON_ALL;
        assert_int_equal(tokenize(), TG_OK);
        assert_true(result.was_cached == (round == 1) &&
                    result.kind == TG_RECORD_PROMPT_COMPLETION);
        int64_t seen = expected_count = 0;
        assert_examples_of(1, &seen);
        assert_examples_of(2, &seen);
        assert_int_equal(result.documents, seen);
        assert_tokens();
    }
}

static void only_missing_and_damaged_parts_are_made_again(void **state) {
    (void)state;
    use_files("long.txt");
    expect_text_files();
    assert_tokenizes(false);
    assert_tokenizes(true);
    assert_int_equal(count_matches("cache/*/*.tokens"), 3);
    tg_tokens_free(&tokens);
    ino_t kept = inode_of(cached_part(1));
    char *partial = tg_partial_name(cached_part(2), 7);
    ONCE(assert_int_equal(rename(cached_part(2), partial), 0));
    ONCE(assert_int_equal(truncate(cached_part(0), 1000), 0));
    assert_tokenizes(false);
    assert_true(inode_of(cached_part(1)) == kept && !tg_file_exists(partial));
    free(partial);
    ONCE(overwrite(cached_part(1), 5000, "x", true));
    assert_tokenizes(false);

    ONCE(assert_int_equal(rename("cache", "moved"), 0));
    assert_int_equal(tg_tokens_check_files(&tokens, 0, tokens.count), TG_OK);
    ONCE(tg_remove_tree("moved"));
    assert_int_equal(tg_tokens_check_files(&tokens, 0, tokens.count), TG_OK);
    assert_tokens();
}

static void change_and_tokenize(int64_t claimed_size, const char *start) {
    ONCE(overwrite("changing.txt", 100000, start, true));
    use_files("changing.txt");
    if (claimed_size) list.files[0].facts.size = claimed_size;
    expect_text_files();
    assert_tokenizes(false);
    assert_tokenizes(true);
}

static void any_change_gives_a_new_entry_in_the_place_of_the_old(void **state) {
    (void)state;
    static char text[200001];
    ONCE(write_content("changing.txt", memset(text, 'a', sizeof text - 1)));
    ONCE(write_content("gone.txt", "ab"));
    use_files("gone.txt");
    assert_int_equal(tokenize(), TG_OK);
    use_files("short.txt");
    assert_int_equal(tokenize(), TG_OK);
    ONCE(unlink("gone.txt"));

    change_and_tokenize(0, "b ");
    change_and_tokenize(0, " b");
    use_model("wide", WIDE_TOKEN + 1);
    assert_tokenizes(false);
    how.end_token = START;
    assert_tokenizes(false);
    assert_int_equal(count_matches("cache/*"), 2);

    use_model("narrow", 16);
    how.end_token = END;
    use_files("short.txt");
    expect_text_files();
    assert_tokenizes(true);
}

/* The file's size is overstated, which also leaves most of its parts empty. */
static void a_large_corpus_goes_by_the_times_of_its_files(void **state) {
    (void)state;
    static char text[200001];
    ONCE(write_content("changing.txt", memset(text, 'a', sizeof text - 1)));
    change_and_tokenize(300 * MIB, "b ");
    change_and_tokenize(300 * MIB, " b");
    ONCE(overwrite(cached_part(0), 5000, "x", false));
    assert_tokenizes(false);
}

/* Breaks the first record that starts after `place`, and returns its line. */
static int break_record(const char *path, long place, const char *with) {
    FILE *file = fopen(path, "r");
    char text[1024];
    int line = 1;
    for (; ftell(file) < place; line++) assert_non_null(fgets(text, sizeof text, file));
    ONCE(overwrite(path, ftell(file), with, false));
    fclose(file);
    return line;
}

static void assert_refused_at(int line, const char *cause) {
    for (int has_cache = 0; has_cache < 2; has_cache++) {
        how.cache = has_cache ? "cache" : NULL;
        char place[64];
        snprintf(place, sizeof place, "broken.jsonl: line %d", line);
        assert_int_equal(tokenize(), TG_ERROR_FORMAT);
        assert_contains(tg_error_message(), cause);
        assert_raised(TG_ERROR_FORMAT, place);
        ONCE(assert_int_equal(count_matches("cache/*/*.part"), 0));
    }
}

static void every_rank_names_the_first_broken_record(void **state) {
    (void)state;
    ONCE(write_records("broken.jsonl", PAIR_RECORD, 5 * MIB / 2));
    use_files("broken.jsonl");
    assert_refused_at(break_record("broken.jsonl", 2 * MIB, "{\"prompt\xff"), "UTF-8");
    assert_refused_at(break_record("broken.jsonl", 5 * MIB / 4, "{\"text\"  "), "each kind");
    assert_refused_at(break_record("broken.jsonl", 3 * MIB / 4, "{\"prompt\";"), "JSON");
    assert_refused_at(break_record("broken.jsonl", 0, "{\"prompt\";"), "JSON");
}

static void tokens_that_the_model_or_the_tokenizer_lacks_are_refused(void **state) {
    (void)state;
    ONCE(write_content("one.txt", "ab ab ab ab~"));
    ONCE(write_content("many.txt", "ab ab ab ab ab ab ab ab~~~~~~~~~"));
    use_files("one.txt short.txt one.txt");
    assert_int_equal(tokenize(), TG_OK);
    assert_int_equal(tokens.dropped_bytes, 2);
    use_files("short.txt many.txt short.txt");
    tokenize();
    assert_raised(TG_ERROR_DATA, "many.txt: the tokenizer has no token for 9 of the text's 32");

    /* The share counts over the whole of a file, and not in each of its parts. */
    static char text[2 * MIB + 1];
    for (size_t size = 15000; size <= 30000; size *= 2) {
        for (size_t i = 0; i < sizeof text - 1; i++)
            text[i] = (char)(i < size ? '~' : "ab "[i % 3]);
        ONCE(write_content("lossy.txt", text));
        use_files("lossy.txt");
        if (tokenize() != TG_OK) assert_raised(TG_ERROR_DATA, "lossy.txt: the tokenizer has no");
        assert_int_equal(tokens.count > 0, size == 15000);
    }

    use_model("narrow", 13);
    use_files("one.txt short.txt");
    tokenize();
    assert_contains(tg_error_message(), "short.txt: the token 13 is outside");
    assert_raised(TG_ERROR_DATA, "--grow-embedding");
}

static void a_disk_that_takes_no_more_is_named(void **state) {
    (void)state;
    use_files("long.txt");
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    signal(SIGXFSZ, SIG_IGN);
    if (tg_this_rank() == tg_rank_count() - 1)
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 16, limit.rlim_max});
    tokenize();
    assert_raised(TG_ERROR_IO, "cannot write cache/");
    how.cache = NULL;
    tokenize();
    setrlimit(RLIMIT_FSIZE, &limit);
    assert_raised(TG_ERROR_IO, "a temporary file in temporary: File too large; TMPDIR");
    assert_int_equal(tokenize(), TG_OK);
    ONCE(assert_int_equal(count_matches("temporary/*") + count_matches("cache/*/*.part"), 0));
}

static bool compare_document(void *context, const tg_listed_file *file, int64_t line,
                             const tg_document *document) {
    int64_t *place = context;
    assert_true(document->trained[1] && (line > 0) == (file->facts.format == TG_DATA_JSON));
    assert_memory_equal(document->ids, expected + *place, document->count * sizeof *expected);
    *place += (int64_t)document->count;
    return line != 2;
}

static void a_visit_shows_what_would_be_stored(void **state) {
    (void)state;
    use_files("short.txt long.txt");
    expect_text_files();
    int64_t place = 0;
    assert_int_equal(tg_visit_documents(&how, &list, compare_document, &place), TG_OK);
    assert_in_range(place, 10000, expected_count / 4);

    ONCE(write_content("late.jsonl", "{\"text\": \"a\"}\n{\"text\": \"b\"}\n{\"text\": \n"));
    use_files("late.jsonl");
    place = expected_count = 0;
    for (const char *text = "aba"; *text; text++) expect_text(text, 1);
    assert_int_equal(tg_visit_documents(&how, &list, compare_document, &place), TG_OK);
    assert_int_equal(place, expected_count - 2);
}

static int begin(void **state) {
    open_scope(state);
    how = (tg_tokenizing){.rendering = tg_renderer_defaults(), .end_token = END, .cache = "cache"};
    use_model("narrow", 16);
    return 0;
}

static int end(void **state) {
    tg_tokens_free(&tokens);
    tg_file_unmap(&result.index);
    tg_file_list_free(&list);
    list = (tg_file_list){0};
    tg_model_free(how.model);
    ONCE(tg_remove_tree("cache"));
    return close_scope(state);
}

static void write_common_files(void) {
    write_tokenizer("narrow", false);
    write_tokenizer("wide", true);
    write_words("short.txt", 1000);
    write_words("long.txt", 5 * MIB / 2);
    write_records("pairs.jsonl", PAIR_RECORD, 5 * MIB / 2);
    tg_make_folders("temporary");
}

static int start(void **state) {
    tg_init_options options = tg_init_defaults();
    options.gpus = 0;
    char folder[PATH_MAX] = "";
    if (tg_init(&options) != TG_OK) return -1;
    if (tg_this_rank() == 0 && (enter_scratch_folder(state) != 0 || !getcwd(folder, sizeof folder)))
        *folder = '\0';
    if (tg_broadcast_to_ranks(folder, sizeof folder) != TG_OK || chdir(folder) != 0) return -1;
    ONCE(write_common_files());
    return setenv("TMPDIR", "temporary", true);
}

static int stop(void **state) {
    bool is_first = tg_this_rank() == 0;
    tg_shutdown();
    return is_first ? leave_scratch_folder(state) : 0;
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, begin, end)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(files_of_text_give_the_tokens_of_each_whole),
        TEST(a_text_with_no_seam_is_one_piece),
        TEST(records_of_text_are_documents_like_files),
        TEST(examples_are_marked_and_indexed),
        TEST(only_missing_and_damaged_parts_are_made_again),
        TEST(any_change_gives_a_new_entry_in_the_place_of_the_old),
        TEST(a_large_corpus_goes_by_the_times_of_its_files),
        TEST(every_rank_names_the_first_broken_record),
        TEST(tokens_that_the_model_or_the_tokenizer_lacks_are_refused),
        TEST(a_disk_that_takes_no_more_is_named),
        TEST(a_visit_shows_what_would_be_stored)};
    return cmocka_run_group_tests(tests, start, stop);
}
