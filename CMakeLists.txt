cmake_minimum_required(VERSION 3.25)
project(tilegrad VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Trains neural networks on a task graph")

option(TILEGRAD_TESTS "Build the tests and examples" ${PROJECT_IS_TOP_LEVEL})
option(TILEGRAD_INSTALL "Give cmake --install and CPack their rules" ${PROJECT_IS_TOP_LEVEL})
option(TILEGRAD_WERROR "Treat the compiler's warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# A project that includes this one may have no build type, which would leave the kernels unoptimized.
add_compile_options($<$<CONFIG:>:-O3>)
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include(cmake/dependencies.cmake)
include(cmake/library.cmake)

file(GLOB command_sources CONFIGURE_DEPENDS cli/*.c train/*.c)
if(command_sources)
    add_library(tilegrad_command_objects OBJECT ${command_sources})
    target_link_libraries(tilegrad_command_objects PRIVATE tilegrad_settings)
    add_executable(tilegrad_command $<TARGET_OBJECTS:tilegrad_command_objects>)
    target_link_libraries(tilegrad_command PRIVATE tilegrad_static)
    set_target_properties(tilegrad_command PROPERTIES OUTPUT_NAME tilegrad)
    include(cmake/simulator.cmake)
endif()

if(TILEGRAD_INSTALL)
    include(cmake/install.cmake)
endif()

if(TILEGRAD_TESTS)
    enable_testing()
    add_subdirectory(bench)
    add_subdirectory(examples)
    add_subdirectory(tests)
endif()
