core_group(laziness test_laziness.c)
