foreach(name rates library_search)
    tilegrad_test(gpu_${name} test_${name}.c)
    target_link_libraries(test_gpu_${name} PRIVATE test_files_support)
endforeach()

if(NOT TILEGRAD_HAS_EMULATOR)
    return()
endif()

emulated_program(test_gpu_machine-emulated SOURCES test_machine.c LIBRARIES test_support)
emulated_test(machine 4 test_gpu_machine-emulated)

add_library(stand_in_library MODULE stand_in_library.c)
set_target_properties(stand_in_library PROPERTIES C_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
emulated_program(test_gpu_libraries-emulated SOURCES test_libraries.c LIBRARIES test_support)
target_compile_definitions(test_gpu_libraries-emulated PRIVATE STAND_IN="$<TARGET_FILE:stand_in_library>")
target_link_options(test_gpu_libraries-emulated PRIVATE LINKER:--wrap=dlopen,--wrap=dlsym,--wrap=glob)
add_dependencies(test_gpu_libraries-emulated stand_in_library)
emulated_test(libraries 1 test_gpu_libraries-emulated)

# It needs a card to be found but runs no kernel, so the library's real kernels serve.
add_executable(test_gpu_guard test_guard.c)
target_link_libraries(test_gpu_guard PRIVATE tilegrad_static tilegrad_emulator PkgConfig::CMOCKA)
target_link_options(test_gpu_guard PRIVATE LINKER:--wrap=dl_iterate_phdr)
emulated_test(guard 1 test_gpu_guard)
