tilegrad_suite(graphs evaluator.c moves.c program.c test_graphs.c)
command_test(graphs COMMAND test_graphs)

if(TILEGRAD_HAS_EMULATOR)
    emulated_program(test_graphs-emulated LIBRARIES graphs_suite test_support)
    emulated_test(graphs 4 test_graphs-emulated)
endif()
