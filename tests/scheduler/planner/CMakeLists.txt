tilegrad_test(roles test_roles.c)
target_link_libraries(test_roles PRIVATE test_support tilegrad_static)

# Its limits on memory are chosen for the first configuration.
core_group(memory test_training_in_less_memory.c)
set_tests_properties(core_memory PROPERTIES ENVIRONMENT_MODIFICATION TILEGRAD_TEST_CONFIGURATION=unset:)

# The other tests here call the planner directly, and start no workers.
add_library(planner_support OBJECT drafts.c machines.c planning.c)
target_link_libraries(planner_support PUBLIC tilegrad_settings PkgConfig::CMOCKA)

add_library(plan_checker OBJECT check_memories.c check_reads.c checker.c lowered.c random_cases.c)
target_link_libraries(plan_checker PUBLIC tilegrad_settings PkgConfig::CMOCKA)
target_link_options(plan_checker INTERFACE LINKER:--wrap=tg_lower_nodes)

foreach(name rewrite partition homes lower schedule memory checker properties search task_parallel
             cores frozen)
    tilegrad_test(planner_${name} test_${name}.c)
    target_link_libraries(test_planner_${name} PRIVATE planner_support)
endforeach()
target_link_libraries(test_planner_checker PRIVATE plan_checker)
target_link_libraries(test_planner_frozen PRIVATE plan_checker)
target_link_libraries(test_planner_homes PRIVATE plan_checker)
target_link_libraries(test_planner_properties PRIVATE plan_checker)
target_link_libraries(test_planner_task_parallel PRIVATE plan_checker)
target_link_libraries(test_planner_cores PRIVATE plan_checker)
target_link_libraries(test_planner_search PRIVATE plan_checker)
target_link_options(test_planner_search PRIVATE LINKER:--wrap=tg_attempt_plan)

tilegrad_test(planner_summaries test_summaries.c)
target_link_libraries(test_planner_summaries PRIVATE planner_support)
target_compile_definitions(test_planner_summaries PRIVATE
                           EXPECTED_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/expected")
