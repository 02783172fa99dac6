/* An input is an adapter_config.json, beside the weights of a real adapter. An adapter that loads
 * is saved, and must load again with the same options. */
#include <math.h>

#include "tests/fuzz/target.h"

static tg_model *load(const char *folder) {
    tg_model_options options = tg_model_defaults();
    options.base = "base";
    options.skips_weights = true;
    return tg_model_load(folder, &options);
}

static void run(tg_bytes input) {
    put_file("adapter/adapter_config.json", input);
    tg_model *model = load("adapter");
    if (!model) return;
    REQUIRE(tg_model_save_adapter(model, "adapter-again") == TG_OK);
    tg_model *again = load("adapter-again");
    REQUIRE(again);
    const tg_lora_options *first = tg_model_lora(model), *second = tg_model_lora(again);
    REQUIRE(first->rank == second->rank && strcmp(first->targets, second->targets) == 0);
    REQUIRE(fabs(first->alpha - second->alpha) <= 1e-14 * first->alpha);
    tg_model_free(again);
    tg_model_free(model);
}

static void save_base_and_adapter(void) {
    static const char config[] =
        "{\"model_type\": \"gpt2\", \"vocab_size\": 9, \"n_positions\": 4, "
        "\"n_embd\": 4, \"n_head\": 1, \"n_layer\": 2}";
    tg_lora_options lora = tg_lora_defaults(2);
    lora.targets = "c_attn";
    tg_model_options options = tg_model_defaults();
    options.lora = &lora;
    tg_model *model = tg_model_from_config(config, NULL, &options);
    REQUIRE(tg_model_save(model, "base", NULL) == TG_OK);
    REQUIRE(tg_model_save_adapter(model, "adapter") == TG_OK);
    tg_model_free(model);
}

static void start(void) {
    start_one_worker();
    save_base_and_adapter();
    add_text_seed("{`peft_type`:`LORA`,`task_type`:`CAUSAL_LM`,`r`:2,`lora_alpha`:4,`bias`:`none`,"
                  "`lora_dropout`:0.1,`target_modules`:[`c_attn`],`use_dora`:false,"
                  "`rank_pattern`:{},`modules_to_save`:null,`base_model_name_or_path`:`a/b`}");
    add_text_seed("{`r`:2,`use_rslora`:true,`target_modules`:`.*attn`,`layers_to_transform`:[0,1],"
                  "`init_lora_weights`:`gaussian`}");
}

const fuzz_target fuzz_adapter = {"adapter", start, run};
