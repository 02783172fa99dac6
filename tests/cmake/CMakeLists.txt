command_test(build_starpu COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/test_build_starpu.sh)
command_test(build_redirections COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/test_check_redirections.sh
             ENVIRONMENT CC=${CMAKE_C_COMPILER} NM=${CMAKE_NM})
command_test(docs_starpu COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/test_starpu_page.sh)
