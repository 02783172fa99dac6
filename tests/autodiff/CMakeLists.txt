core_group(gradients test_gradients.c)
core_group(tape test_tape.c)
