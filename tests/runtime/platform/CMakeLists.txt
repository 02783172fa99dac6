tilegrad_test(platform_topology test_topology.c)

tilegrad_test(platform_environment test_environment.c)
target_link_libraries(test_platform_environment PRIVATE test_support tilegrad_static)
set_property(TEST platform_environment APPEND PROPERTY ENVIRONMENT OMP_PROC_BIND=true OMP_PLACES=threads)

# One library binds its imports at their first call. The other binds them as it loads, has them made
# read-only, and calls them with no stubs.
tilegrad_test(platform_imports test_imports.c)
target_link_options(test_platform_imports PRIVATE LINKER:--wrap=mprotect)
foreach(kind lazy sealed)
    add_library(importing_${kind} MODULE importing_library.c)
    set_target_properties(importing_${kind} PROPERTIES C_VISIBILITY_PRESET default
                          LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
    string(TOUPPER ${kind}_LIBRARY macro)
    target_compile_definitions(test_platform_imports PRIVATE ${macro}="$<TARGET_FILE:importing_${kind}>")
    add_dependencies(test_platform_imports importing_${kind})
endforeach()
target_link_options(importing_lazy PRIVATE LINKER:-z,lazy)
target_link_options(importing_sealed PRIVATE LINKER:-z,now,-z,relro)
target_compile_options(importing_sealed PRIVATE -fno-plt)
