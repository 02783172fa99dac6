set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

include(support/functions.cmake)
add_subdirectory(support)

# Every other folder with a CMakeLists.txt is found, at any depth. The order does not matter, because
# what a folder needs while it is configured comes from support/ or tools/. The consumer is a project
# of its own, which the test of installing builds.
file(GLOB_RECURSE lists RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS CMakeLists.txt)
list(REMOVE_ITEM lists CMakeLists.txt support/CMakeLists.txt product/install/consumer/CMakeLists.txt)
foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory(${folder})
endforeach()
