# Builds tilegrad-simulate, the program that `tilegrad simulate` runs. It is the same command, on a StarPU
# that was built for SimGrid. Only the sources that include StarPU's headers are compiled again. The linker
# meets their objects before the library's archive, and so takes only the others from the archive.

# What a program is built with, as a MODULE, for `tilegrad simulate --program`. Like a policy, it links
# nothing, and finds the library's functions in the simulator that loads it.
add_library(tilegrad_simulated INTERFACE)
add_library(tilegrad::simulated ALIAS tilegrad_simulated)
target_include_directories(tilegrad_simulated INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_options(tilegrad_simulated INTERFACE $<$<COMPILE_LANGUAGE:C,CXX>:-fvisibility=default>)

option(TILEGRAD_SIMGRID "Build the simulator if SimGrid is found" ${PROJECT_IS_TOP_LEVEL})
set(TILEGRAD_HAS_SIMULATOR OFF)
if(TILEGRAD_SIMGRID)
    pkg_check_modules(SIMGRID IMPORTED_TARGET simgrid>=3.32)
endif()
if(NOT TILEGRAD_SIMGRID OR NOT SIMGRID_FOUND)
    message(STATUS "Building without SimGrid, so `tilegrad simulate` will not run")
    # `./run simulate` builds these targets, and then runs the command, which explains what is missing.
    add_custom_target(tilegrad_simulator DEPENDS tilegrad_command)
    add_custom_target(tilegrad_simulating_starpu)
    return()
endif()
set(TILEGRAD_HAS_SIMULATOR ON)

# The simulator's StarPU is built as a step of the build and not now, so that a user who only trains never
# waits for it. It gets the real StarPU's limit on workers, since one compiled policy must load into both.
find_file(starpu_config starpu_config.h PATHS ${STARPU_INCLUDE_DIRS} NO_DEFAULT_PATH NO_CACHE REQUIRED)
file(STRINGS ${starpu_config} workers REGEX "^#define STARPU_NMAXWORKERS ")
string(REGEX MATCH "[0-9]+" workers "${workers}")
set(build_for_simgrid ${build_starpu} --simgrid ${SIMGRID_VERSION} --workers ${workers})
execute_process(COMMAND ${build_for_simgrid} --later OUTPUT_VARIABLE prefix OUTPUT_STRIP_TRAILING_WHITESPACE
                COMMAND_ERROR_IS_FATAL ANY)
set(simulating_starpu_prefix ${prefix})
# The build may run in another environment than CMake does, and must still fill that prefix.
cmake_path(GET prefix PARENT_PATH cache)
list(PREPEND build_for_simgrid ${CMAKE_COMMAND} -E env TILEGRAD_CACHE=${cache} "CPPFLAGS=$ENV{CPPFLAGS}"
     "LDFLAGS=$ENV{LDFLAGS}")
set(stamp ${PROJECT_BINARY_DIR}/simulating-starpu.stamp)
if(NOT EXISTS ${prefix}/complete)
    file(REMOVE ${stamp})
endif()
add_custom_command(OUTPUT ${stamp} COMMAND ${build_for_simgrid} --expect ${prefix}
                   COMMAND ${CMAKE_COMMAND} -E touch ${stamp} COMMENT "Building StarPU for SimGrid" VERBATIM)
add_custom_target(tilegrad_simulating_starpu DEPENDS ${stamp})

# Sets `sees_starpu`, `redirected` and `public_functions`. The build makes these lists again after any source
# is edited, and CMake runs again if they have changed.
set(lists ${PROJECT_BINARY_DIR}/simulator-lists.cmake)
set(make_lists ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=${lists}
               -P ${CMAKE_CURRENT_LIST_DIR}/simulator-lists.cmake)
execute_process(COMMAND ${make_lists} COMMAND_ERROR_IS_FATAL ANY)
include(${lists})
add_custom_command(OUTPUT ${lists} COMMAND ${make_lists} DEPFILE ${lists}.d VERBATIM)
add_custom_target(tilegrad_simulator_lists DEPENDS ${lists})
file(GLOB simgrid_sources CONFIGURE_DEPENDS simulation/simgrid/*.c)

# A simulation has no real GPU and no other rank.
list(FILTER sees_starpu EXCLUDE REGEX "_(cuda|mpi)\\.c$")
add_executable(tilegrad_simulator $<TARGET_OBJECTS:tilegrad_command_objects> ${sees_starpu}
                                  ${simgrid_sources})
set_target_properties(tilegrad_simulator PROPERTIES OUTPUT_NAME tilegrad-simulate TILEGRAD_SIMULATES ON)
target_include_directories(tilegrad_simulator SYSTEM BEFORE PRIVATE ${prefix}/include/starpu/1.4)
# All of StarPU is linked, since a user's policy may call any part of it.
target_link_libraries(tilegrad_simulator PRIVATE tilegrad_static
                      -Wl,--whole-archive,${prefix}/lib/libstarpu-1.4.a,--no-whole-archive
                      PkgConfig::SIMGRID stdc++)
add_custom_command(TARGET tilegrad_simulator PRE_LINK COMMAND_EXPAND_LISTS VERBATIM
                   COMMAND ${CMAKE_CURRENT_LIST_DIR}/check-redirections.sh ${CMAKE_NM} ${redirected} --
                           $<TARGET_OBJECTS:tilegrad_simulator> $<TARGET_FILE:tilegrad_static>
                           ${prefix}/lib/libstarpu-1.4.a)
list(TRANSFORM redirected PREPEND LINKER:--wrap=)
set_property(TARGET tilegrad_simulator PROPERTY LINK_DEPENDS ${stamp})
# A user's program may call any public function, whether the command does or not.
list(TRANSFORM public_functions PREPEND LINKER:--undefined=)
target_link_options(tilegrad_simulator PRIVATE ${redirected} ${public_functions})
add_dependencies(tilegrad_simulator tilegrad_command tilegrad_simulating_starpu)
