command_test(docs_reference COMMAND ${PROJECT_SOURCE_DIR}/scripts/reference.sh --check)
command_test(docs_quotations COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}
                                     -P ${CMAKE_CURRENT_SOURCE_DIR}/test_quotations.cmake)
python_test(docs_references test_references.py)
if(TILEGRAD_HAS_SIMULATOR)
    command_test(docs_planner_example COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/test_planner_example.sh
                                              ${PROJECT_SOURCE_DIR} $<TARGET_FILE:tilegrad_explainer>)
else()
    skipped_test(docs_planner_example SimGrid)
endif()
