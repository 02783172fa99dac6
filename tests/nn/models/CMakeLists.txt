add_library(test_models_support STATIC designs.c reference.c)
target_link_libraries(test_models_support PUBLIC test_command_support)

foreach(name adapters architectures families folders sampling tokenizer_files)
    tilegrad_test(models_${name} test_${name}.c)
    target_link_libraries(test_models_${name} PRIVATE test_models_support)
endforeach()

# The libraries above bring the real runtime with them, which an emulated program cannot link.
tilegrad_suite(models_packing test_packing.c designs.c reference.c ../../support/files.c)
command_test(models_packing COMMAND test_models_packing)

if(TILEGRAD_HAS_EMULATOR)
    emulated_program(test_models_packing-emulated LIBRARIES models_packing_suite test_support)
    emulated_test(models_packing 2 test_models_packing-emulated)
    emulated_test(models 2 test_models_architectures $<TARGET_FILE:tilegrad-emulated> 2)
endif()
