include(../support/suite.cmake)

tilegrad_suite(graphs evaluator.c main.c moves.c program.c)
tilegrad_suite_test(graphs graphs)
