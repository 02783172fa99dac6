/* transformers' classes of tokenizer. A class with rules of its own takes from a tokenizer.json
 * only its vocabulary, its merges and its post-processor. The general classes take that file as it
 * is, and NULL stands for them. */
#ifndef TG_IO_TOKENIZER_CLASSES_H
#define TG_IO_TOKENIZER_CLASSES_H

#include "io/tokenizer/small_files.h"

#define TG_GENERAL_TOKENIZER_CLASS "PreTrainedTokenizerFast"

typedef struct {
    const char *name;
    const char *model_types; /* those that imply the class, each between spaces */

    /* Gives a description its normalizer, pre-tokenizer, decoder and options of BPE. Returns
     * nonzero, as Jansson does, if memory has run out. */
    int (*add_rules)(json_t *description, const json_t *settings);
    const char *bos, *eos, *unk, *pad, *mask; /* the default special tokens */
    bool is_byte_level, drops_post_processor, resets_specials;
} tg_tokenizer_class;

/* The class that config.json names or implies; NULL for a model_type whose class is not known. */
const char *tg_implied_tokenizer_class(const tg_small_files *files, const json_t *config);

/* The class that AutoTokenizer would choose. One that is not implemented is an error. */
const tg_tokenizer_class *tg_choose_tokenizer_class(const tg_small_files *files,
                                                    const json_t *settings, const json_t *config);

#endif
