/* Small training steps under audit.c, which fails the command if a call differs from its op's
 * account. These steps have fused calls and shared launches, which the op harness never makes.
 *
 * Usage: test_count_audited_steps AUDITED_COMMAND */
#include "tests/product/counts/model_configs.h"
#include "tests/support/command.h"

#include <stdlib.h>

static void train(const char *flags) {
    static int runs;
    expect_success("train --data synthetic --steps 2 --cpus 0 --out run%d %s", runs++, flags);
}

static void gpt2_steps(void **state) {
    (void)state;
    write_config(&(transformer){GPT2, 128, 1, 2, 2, 256, 1003, 0, 0});
    train("--model config.json --batch 2 --seq 128 --gpus 1 --dtype bf16 --dropout 0");
    train("--model config.json --batch 2 --seq 72 --gpus 2 --split 2 --dtype bf16 --dropout 0.1");
    train("--model config.json --batch 2 --seq 40 --gpus 1 --micro-batch 1 --dropout 0");
}

static void llama_steps(void **state) {
    (void)state;
    write_config(&(transformer){LLAMA, 128, 1, 4, 2, 192, 1000, 0, 0});
    train("--model config.json --batch 2 --seq 136 --gpus 1 --dtype bf16");
}

static void gemma2_steps(void **state) {
    (void)state;
    write_config(&(transformer){GEMMA2, 128, 1, 2, 1, 96, 1000, 32, 40});
    train("--model config.json --batch 2 --seq 136 --gpus 1 --dtype bf16");
}

static void classifier_steps(void **state) {
    (void)state;
    train("--model mlp --batch 64 --gpus 1 --optimizer sgd");
#ifdef TG_WITH_CUDNN
    train("--model cnn --batch 4 --gpus 1");
#endif
}

int main(int argc, char **argv) {
    if (argc != 2) return EXIT_FAILURE;
    command_path = argv[1];
    const struct CMUnitTest tests[] = {cmocka_unit_test(gpt2_steps), cmocka_unit_test(llama_steps),
                                       cmocka_unit_test(gemma2_steps),
                                       cmocka_unit_test(classifier_steps)};
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
