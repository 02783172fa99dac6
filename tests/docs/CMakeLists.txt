add_test(NAME docs_reference COMMAND ${PROJECT_SOURCE_DIR}/scripts/reference.sh --check)
add_test(NAME docs_quotations
         COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -P ${CMAKE_CURRENT_SOURCE_DIR}/quotations.cmake)
