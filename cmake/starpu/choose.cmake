# Takes the site's StarPU if it is fit, and otherwise builds ours. Either becomes PkgConfig::STARPU.
# docs/starpu.md tells how the two differ.

include(CheckCSourceCompiles)
include(CMakePushCheckState)

set(TILEGRAD_STARPU_TARBALL "" CACHE FILEPATH "StarPU's source archive, to build with no network")
set(TILEGRAD_STARPU_SHA256 "" CACHE STRING "That archive's checksum, if it is not the pinned release")

# The simulator builds a second StarPU with this command and other options.
string(STRIP "${CMAKE_C_COMPILER} ${CMAKE_C_COMPILER_ARG1}" starpu_compiler)
set(build_starpu ${CMAKE_CURRENT_LIST_DIR}/build.sh --cc ${starpu_compiler})
if(TILEGRAD_STARPU_TARBALL)
    list(APPEND build_starpu --tarball ${TILEGRAD_STARPU_TARBALL})
endif()
if(TILEGRAD_STARPU_SHA256)
    list(APPEND build_starpu --sha256 ${TILEGRAD_STARPU_SHA256})
endif()
if(CMAKE_CROSSCOMPILING)
    execute_process(COMMAND ${CMAKE_C_COMPILER} -dumpmachine OUTPUT_VARIABLE triplet
                    OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
    list(APPEND build_starpu --host ${triplet})
endif()
# A change to the recipe or to a patch may change the prefix, so CMake must then run again.
file(GLOB starpu_recipe CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.sh ${CMAKE_CURRENT_LIST_DIR}/patches/*.patch)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${starpu_recipe})

# Releases before 1.4.8 can free a buffer that is in use. StarPU's limits on devices are fixed when it
# is compiled, so they are read from its header.
function(site_starpu_is_fit result)
    pkg_check_modules(SITE_STARPU QUIET starpu-1.4>=1.4.8)
    unset(starpu_limits_fit CACHE)
    if(SITE_STARPU_FOUND)
        cmake_push_check_state(RESET)
        set(CMAKE_REQUIRED_INCLUDES ${SITE_STARPU_INCLUDE_DIRS})
        set(CMAKE_REQUIRED_DEFINITIONS -DWANT_CUDA=$<BOOL:${TILEGRAD_HAS_CUDA}>)
        check_c_source_compiles("
            #include <starpu_config.h>
            #if STARPU_MAXCPUS < 256 || defined(STARPU_SIMGRID)
            #error unfit for the CPU
            #endif
            #if !defined(STARPU_NON_BLOCKING_DRIVERS) || !defined(STARPU_HAVE_HWLOC)
            #error our policy wakes no blocked worker, and we number threads as hwloc does
            #endif
            #if WANT_CUDA && (!defined(STARPU_HAVE_CUDA_MEMCPY_PEER) || STARPU_MAXCUDADEVS < 8 || STARPU_MAXNODES < 9)
            #error unfit for CUDA
            #endif
            int main(void) { return 0; }" starpu_limits_fit)
        cmake_pop_check_state()
    endif()
    set(${result} ${starpu_limits_fit} PARENT_SCOPE)
endfunction()

site_starpu_is_fit(use_site_starpu)
if(NOT use_site_starpu)
    execute_process(COMMAND ${build_starpu} ${starpu_build_options}
                    OUTPUT_VARIABLE starpu_prefix OUTPUT_STRIP_TRAILING_WHITESPACE
                    COMMAND_ERROR_IS_FATAL ANY)
    set(ENV{PKG_CONFIG_PATH} "${starpu_prefix}/lib/pkgconfig:$ENV{PKG_CONFIG_PATH}")
    # If the cache is emptied, the next build then runs CMake, which builds StarPU again.
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${starpu_prefix}/complete)
endif()
# pkg-config's answer is cached, and the choice above may have changed.
unset(__pkg_config_checked_STARPU CACHE)
unset(pkgcfg_lib_STARPU_starpu-1.4 CACHE)
pkg_check_modules(STARPU REQUIRED IMPORTED_TARGET starpu-1.4)
