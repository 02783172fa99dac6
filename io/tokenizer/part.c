/* The parts have every key that the tokenizers library demands, since some are saved. */
#include "io/tokenizer/part.h"

#include "io/tokenizer/unicode.h"

json_t *tg_describe_bpe(json_t *vocabulary, json_t *merges) {
    return json_pack("{ss s[] s{ss so so}}", "version", "1.0", "added_tokens", "model", "type",
                     "BPE", "vocab", vocabulary, "merges", merges);
}

json_t *tg_describe_byte_level(bool adds_space) {
    return json_pack("{ss sb sb}", "type", "ByteLevel", "add_prefix_space", adds_space,
                     "trim_offsets", true);
}

json_t *tg_describe_metaspace(const char *prepend_scheme) {
    return json_pack("{ss ss ss sb}", "type", "Metaspace", "replacement", TG_SPACE_MARK,
                     "prepend_scheme", prepend_scheme, "split", false);
}

json_t *tg_describe_split(const char *pattern_kind, json_t *pattern, const char *behavior) {
    return json_pack("{ss s{so} ss sb}", "type", "Split", "pattern", pattern_kind, pattern,
                     "behavior", behavior, "invert", false);
}

json_t *tg_describe_marks_decoder(bool strips_space) {
    json_t *strip = strips_space ? json_pack("{ss ss si si}", "type", "Strip", "content", " ",
                                             "start", 1, "stop", 0)
                                 : NULL;
    if (strips_space && !strip) return NULL;
    return json_pack("{ss s[{ss s{ss} ss} {ss} {ss} o*]}", "type", "Sequence", "decoders", "type",
                     "Replace", "pattern", "String", TG_SPACE_MARK, "content", " ", "type",
                     "ByteFallback", "type", "Fuse", strip);
}
