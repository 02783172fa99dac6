if(NOT TILEGRAD_INSTALL)
    return()
endif()

command_test(install COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/test_install.sh ${PROJECT_BINARY_DIR} TIMEOUT 300
             ENVIRONMENT CMAKE=${CMAKE_COMMAND} CC=${CMAKE_C_COMPILER} "CFLAGS=${CMAKE_C_FLAGS}")

if(Python3_FOUND AND NOT CMAKE_C_FLAGS MATCHES -fsanitize)
    command_test(install_bundle COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/test_bundle.sh ${PROJECT_BINARY_DIR}
                 TIMEOUT 300)
else()
    skipped_test(install_bundle "Python 3.10, and no sanitizer")
endif()
