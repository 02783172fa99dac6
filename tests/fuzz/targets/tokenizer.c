/* An input is a text, and then a tokenizer's files. The text is encoded and decoded. The target
 * "tokenizer" has tokenizer.json, or vocab.json with merges.txt, and "sentencepiece" has a
 * tokenizer.model. */
#include "io/tokenizer/tokenizer.h"
#include "io/text.h"
#include "tests/fuzz/target.h"

static const char *const older_files[] = {"vocab.json", "merges.txt", "tokenizer_config.json",
                                          "special_tokens_map.json", "added_tokens.json"};

static void decode(const tg_tokenizer *tokenizer, const int32_t *ids, size_t count) {
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    tg_detokenizer detokenizer = tg_detokenizer_after(tokenizer, NULL, 0);
    for (size_t i = 0; i < count; i++) tg_detokenizer_write(&detokenizer, ids[i], out);
    tg_detokenizer_end(&detokenizer, out);
    fclose(out);
    REQUIRE(tg_utf8_valid_size(text, size) == size);
    free(text);
}

/* By the last of these rounds, the words come from the encoder's cache. */
static void check_spans(const tg_tokenizer *tokenizer, tg_bytes text, const int32_t *ids,
                        size_t count) {
    tg_text_encoder *encoder = tg_text_encoder_new(tokenizer);
    for (int round = 0; round < (count < 100 ? 30 : 1); round++) {
        tg_encoded_text result;
        REQUIRE(tg_encode_text(encoder, (const char *)text.data, text.size,
                               (tg_encoding_options){.with_spans = true}, &result) == TG_OK);
        REQUIRE(result.count == count && memcmp(result.ids, ids, count * sizeof *ids) == 0);
        for (size_t i = 0, covered = 0; i < count; covered = result.spans[i++].end) {
            tg_token_span span = result.spans[i];
            REQUIRE(covered <= span.start && span.start <= span.end && span.end <= text.size);
        }
    }
    tg_text_encoder_free(encoder);
}

static void encode(const tg_tokenizer *tokenizer, tg_bytes text) {
    size_t count = 0;
    int32_t *ids = tg_tokenize(tokenizer, (const char *)text.data, text.size, &count);
    if (!ids) return;
    bool is_bytes = tg_tokenizer_is_bytes(tokenizer);
    REQUIRE(!is_bytes || count == text.size);
    for (size_t i = 0; i < count; i++) REQUIRE(is_bytes ? ids[i] == text.data[i] : ids[i] >= 0);
    check_spans(tokenizer, text, ids, count);
    decode(tokenizer, ids, count);
    free(ids);
}

static void use_files(const char *folder, tg_bytes text) {
    tg_small_files files;
    bool is_read = tg_read_tokenizer_files(&files, folder) == TG_OK;
    tg_tokenizer *tokenizer = is_read ? tg_tokenizer_from_files(&files, NULL) : NULL;
    tg_small_files_free(&files);
    if (tokenizer) encode(tokenizer, text);
    tg_tokenizer_free(tokenizer);
}

/* Two or three parts are the text, tokenizer.json and its settings. */
static void run(tg_bytes input) {
    tg_bytes parts[1 + TG_LENGTH(older_files)], none = {0};
    bool is_one_file = split_parts(input, parts, TG_LENGTH(parts)) <= 3;
    put_file("tokenizer.json", is_one_file ? parts[1] : none);
    for (size_t i = 0; i < TG_LENGTH(older_files); i++)
        put_file(older_files[i], is_one_file ? none : parts[1 + i]);
    if (is_one_file) put_file("tokenizer_config.json", parts[2]);
    use_files(".", parts[0]);
}

#define TEXT "aaaaa abc<s>b<\xc3\xa9 12  cab's\n" NEXT_PART
#define VOCABULARY                                                                                 \
    "{`a`:0,`b`:1,`c`:2,`Ġ`:3,`aa`:4,`bc`:5,`Ġa`:6,`aaaa`:7,`Ã`:8,`©`:9,`Ġcab`:10,`?`:11}"

#define PIECES                                                                                     \
    "`model`:{`type`:`BPE`,`byte_fallback`:true,`fuse_unk`:true,`unk_token`:`?`,`vocab`:{`a`:0,"   \
    "`b`:1,`▁`:2,`▁a`:3,`aa`:4,`?`:5,`<0xC3>`:6,`<0xA9>`:7},`merges`:[`▁ a`,`a a`]}"

static void add_seeds_of_pieces(void) {
    add_text_seed(
        TEXT "{`normalizer`:{`type`:`Sequence`,`normalizers`:[{`type`:`NFKD`},{`type`:`NFC`},"
             "{`type`:`Lowercase`},{`type`:`Strip`,`strip_left`:true,`strip_right`:true},"
             "{`type`:`Prepend`,`prepend`:`▁`},"
             "{`type`:`Replace`,`pattern`:{`Regex`:` +`},`content`:`▁`}]},"
             "`added_tokens`:[{`id`:8,`content`:`<s>`,`lstrip`:true,`rstrip`:true},"
             "{`id`:9,`content`:`12`,`single_word`:true,`normalized`:true}],"
             "`decoder`:{`type`:`Sequence`,`decoders`:["
             "{`type`:`Replace`,`pattern`:{`String`:`▁`},`content`:` `},{`type`:`ByteFallback`},"
             "{`type`:`Fuse`},{`type`:`Strip`,`content`:` `,`start`:1,`stop`:0}]}," PIECES "}");
    add_text_seed("a\u0345\u0334 \uac00\u11a8\ufb01\u0130\U00031350" TEXT
                  "{`normalizer`:{`type`:`NFKC`},`decoder`:{`type`:`Metaspace`,`replacement`:`▁`},"
                  "`pre_tokenizer`:{`type`:`Metaspace`,`replacement`:`▁`,`split`:true,"
                  "`prepend_scheme`:`first`}," PIECES "}");
    add_text_seed(TEXT "{" PIECES "}" NEXT_PART
                       "{`tokenizer_class`:`LlamaTokenizer`,`legacy`:true}");
    add_text_seed(TEXT "{" PIECES "}" NEXT_PART "{`tokenizer_class`:`GemmaTokenizer`}");
}

static void add_byte_tokenizer(void) {
    json_t *description = tg_describe_byte_tokenizer();
    char *file = json_dumps(description, JSON_COMPACT), *seed = tg_text("%s%s", TEXT, file);
    add_seed((tg_bytes){(unsigned char *)seed, strlen(seed)});
    free(seed);
    free(file);
    json_decref(description);
}

static void start(void) {
    add_text_seed(TEXT "{`version`:`1.0`,`normalizer`:null,`decoder`:{`type`:`ByteLevel`},"
                       "`pre_tokenizer`:{`type`:`ByteLevel`,`add_prefix_space`:true},"
                       "`added_tokens`:[{`id`:12,`content`:`<s>`,`lstrip`:false},"
                       "{`id`:13,`content`:`b<`,`normalized`:true}],"
                       "`model`:{`type`:`BPE`,`unk_token`:`?`,`dropout`:null,`vocab`:" VOCABULARY
                       ",`merges`:[`a a`,[`b`,`c`],`aa aa`,`Ġ a`]}}");
    add_text_seed(TEXT "{`normalizer`:{`type`:`Sequence`,`normalizers`:[]},"
                       "`pre_tokenizer`:{`type`:`Sequence`,`pretokenizers`:["
                       "{`type`:`Split`,`behavior`:`Removed`,`invert`:true,"
                       "`pattern`:{`Regex`:`(?i:'s)| ?\\\\S+|\\\\s+`}},"
                       "{`type`:`Split`,`behavior`:`Isolated`,`pattern`:{`String`:`<`}},"
                       "{`type`:`Digits`,`individual_digits`:true},"
                       "{`type`:`ByteLevel`,`use_regex`:false}]},"
                       "`post_processor`:{`type`:`Sequence`,`processors`:[{`type`:`ByteLevel`},"
                       "{`type`:`TemplateProcessing`,`single`:[{`SpecialToken`:{`id`:`s`}},"
                       "{`Sequence`:{}}],`special_tokens`:{`s`:{`ids`:[7]}}}]},"
                       "`model`:{`ignore_merges`:true,`vocab`:" VOCABULARY ",`merges`:[`a a`]}}");
    add_text_seed(TEXT VOCABULARY NEXT_PART
                  "#version: 0.2\na a\nĠ a\n" NEXT_PART
                  "{`add_bos_token`:true,`bos_token`:`<s>`,`additional_special_tokens`:[`bc`],"
                  "`added_tokens_decoder`:{`12`:{`content`:`<s>`}}}" NEXT_PART
                  "{`pad_token`:{`content`:`?`}}" NEXT_PART "{`b<`:13}");
    add_seeds_of_pieces();
    add_byte_tokenizer();
}

const fuzz_target fuzz_tokenizer = {"tokenizer", start, run};

static void run_model(tg_bytes input) {
    tg_bytes parts[3];
    split_parts(input, parts, TG_LENGTH(parts));
    put_file("pieces/tokenizer_config.json", parts[1]);
    put_file("pieces/tokenizer.model", parts[2]);
    use_files("pieces", parts[0]);
}

/* Nine pieces, the trainer's options and the normalizer's. Octal escapes end after three digits. */
#define MODEL                                                                                      \
    "\n\011\n\005<unk>\030\002\n\007\n\003<s>\030\003\n\006\n\002b<\030\004"                       \
    "\n\012\n\006<0x0A>\030\006\n\013\n\004▁a\025\000\000\200\277\n\004\n\002aa"                 \
    "\n\005\n\003▁\n\003\n\001a\n\003\n\001b"                                                    \
    "\022\016\030\002\230\002\001\310\002\001\362\002\003<s>\032\006\030\001\040\001\050\001"

static void start_model(void) {
    tg_make_folders("pieces");
    add_seed(LITERAL(TEXT "{\"legacy\":false,\"add_bos_token\":true,\"added_tokens_decoder\":"
                          "{\"1\":{\"content\":\"12\",\"rstrip\":true}}}" NEXT_PART MODEL));
    add_seed(LITERAL(TEXT "{\"tokenizer_class\":\"LlamaTokenizer\"}" NEXT_PART MODEL));
}

const fuzz_target fuzz_sentencepiece = {"sentencepiece", start_model, run_model};
