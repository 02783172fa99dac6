core_group(distributions test_distributions.c)
core_group(random test_generators.c)
