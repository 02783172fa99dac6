/* What the tests of tokenizers share. They write JSON with ` for its quotes. */
#ifndef TG_TESTS_IO_TOKENIZERS_H
#define TG_TESTS_IO_TOKENIZERS_H

#include "tests/support/files.h"

json_t *parse(const char *text);
void write_json(const char *path, const char *text);
void lay_over(json_t *description, const char *changes);

/* Takes over the description. */
tg_tokenizer *make_with(json_t *description, const char *changes);

/* The tokenizer of the working folder, as it is beside this config.json. */
tg_tokenizer *load_tokenizer(const char *config);

/* Frees the tokenizer. */
void assert_ids(tg_tokenizer *tokenizer, const char *text, const char *expected);

/* Decodes the ids as those that follow the token `before`, if that is not NULL. */
void assert_decodes(const tg_tokenizer *tokenizer, const int32_t *before, const int32_t *ids,
                    size_t count, const char *expected);

/* A vocabulary of SentencePiece's kind. Its only fallback tokens are those of é and of a line end.
 */
#define PIECES_MODEL                                                                                \
    "`model`: {`type`: `BPE`, `unk_token`: `<unk>`, `byte_fallback`: true, `fuse_unk`: true, "      \
    "`vocab`: {`<unk>`: 0, `<s>`: 1, `</s>`: 2, `<0x0A>`: 3, `<0xC3>`: 4, `<0xA9>`: 5, `▁a`: 6, " \
    "`ab`: 7, `▁ab`: 8, `▁▁`: 9, `▁`: 10, `a`: 11, `b`: 12, `語`: 13}, "                   \
    "`merges`: [`▁ a`, `a b`, `▁ ab`, `▁a b`, `▁ ▁`]}"

/* That vocabulary in a tokenizer.json with the rules of Llama 2's, and of Phi-3's. */
#define LLAMA2_FILE                                                                                \
    "{`added_tokens`: [{`id`: 1, `content`: `<s>`, `special`: true, `normalized`: false}, "        \
    "{`id`: 2, `content`: `</s>`, `special`: true, `normalized`: false, `rstrip`: true}], "        \
    "`normalizer`: {`type`: `Sequence`, `normalizers`: [{`type`: `Prepend`, `prepend`: `▁`}, "   \
    "{`type`: `Replace`, `pattern`: {`String`: ` `}, `content`: `▁`}]}, "                        \
    "`post_processor`: {`type`: `TemplateProcessing`, `single`: [{`SpecialToken`: {`id`: `<s>`}}," \
    "{`Sequence`: {}}], `special_tokens`: {`<s>`: {`ids`: [1]}}}, "                                \
    "`decoder`: {`type`: `Sequence`, `decoders`: [{`type`: `Replace`, `pattern`: {`String`: "      \
    "`▁`}, `content`: ` `}, {`type`: `ByteFallback`}, {`type`: `Fuse`}, {`type`: `Strip`, "      \
    "`content`: ` `, `start`: 1, `stop`: 0}]}, " PIECES_MODEL "}"

#endif
