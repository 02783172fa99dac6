add_library(test_models_support STATIC designs.c reference.c)
target_link_libraries(test_models_support PUBLIC test_command_support)

foreach(name adapters architectures families folders sampling tokenizer_files)
    tilegrad_test(models_${name} test_${name}.c)
    target_link_libraries(test_models_${name} PRIVATE test_models_support)
endforeach()

if(TILEGRAD_HAS_EMULATOR)
    emulated_test(models 2 test_models_architectures $<TARGET_FILE:tilegrad-emulated> 2)
endif()
