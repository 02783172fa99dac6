core_group(schedulers test_same_bits.c)

tilegrad_test(policy_queues test_queues.c)
tilegrad_test(policy_costs test_costs.c)
target_link_libraries(test_policy_costs PRIVATE test_support tilegrad_static)
tilegrad_test(policy_home test_home_folder.c)
target_link_libraries(test_policy_home PRIVATE test_files_support)

# Shared objects for --sched: one that checks what it is told, and ones with a fault each.
set(plugins probe no_export newer_version other_starpu no_push no_name unknown_call)
tilegrad_test(policy_plugins test_plugins.c)
foreach(plugin IN LISTS plugins)
    add_library(plugin_${plugin} MODULE $<IF:$<STREQUAL:${plugin},probe>,probe_plugin.c,faulty_plugin.c>)
    string(TOUPPER ${plugin} fault)
    set_target_properties(plugin_${plugin} PROPERTIES PREFIX "" OUTPUT_NAME ${plugin}
                          LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
    target_compile_definitions(plugin_${plugin} PRIVATE ${fault})
    target_link_libraries(plugin_${plugin} PRIVATE tilegrad::policy)
    add_dependencies(test_policy_plugins plugin_${plugin})
endforeach()
target_link_libraries(test_policy_plugins PRIVATE test_command_support)
target_compile_definitions(test_policy_plugins PRIVATE PLUGINS="${CMAKE_CURRENT_BINARY_DIR}"
                           EXAMPLE="$<TARGET_FILE:example_policy>")
add_dependencies(test_policy_plugins example_policy)

if(TILEGRAD_HAS_EMULATOR)
    add_library(plugin_moves MODULE moves_plugin.c)
    target_link_libraries(plugin_moves PRIVATE tilegrad::policy)

    emulated_program(test_policy_gpus-emulated SOURCES test_gpus.c LIBRARIES test_support)
    target_compile_definitions(test_policy_gpus-emulated PRIVATE EXAMPLE="$<TARGET_FILE:example_policy>"
                               WANTS_MOVES="$<TARGET_FILE:plugin_moves>")
    add_dependencies(test_policy_gpus-emulated example_policy plugin_moves)
    emulated_test(policy 3 test_policy_gpus-emulated)

    emulated_program(test_policy_offload-emulated SOURCES test_offload.c LIBRARIES test_support)
    emulated_test(offload 4 test_policy_offload-emulated)
endif()
