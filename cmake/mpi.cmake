# Builds tilegrad_mpi, the module that holds all use of MPI. The library loads it only in a job of several
# ranks, by its file name, through the loader's search path.

set(TILEGRAD_HAS_MPI OFF)
# pkg-config's answer is cached, and the choice of StarPU may have changed.
unset(__pkg_config_checked_STARPU_MPI CACHE)
unset(pkgcfg_lib_STARPU_MPI_starpumpi-1.4 CACHE)
unset(pkgcfg_lib_STARPU_MPI_starpu-1.4 CACHE)
if(TILEGRAD_MPI AND MPI_C_FOUND)
    pkg_check_modules(STARPU_MPI IMPORTED_TARGET starpumpi-1.4)
endif()
if(NOT TILEGRAD_MPI OR NOT MPI_C_FOUND OR NOT STARPU_MPI_FOUND)
    message(STATUS "Building without StarPU-MPI, so a run can have only one rank")
    return()
endif()

set(TILEGRAD_HAS_MPI ON)
add_library(tilegrad_mpi MODULE runtime/exec/ranks/polling_mpi.c runtime/exec/ranks/transport_mpi.c
                                runtime/platform/imports.c)
set_target_properties(tilegrad_mpi PROPERTIES OUTPUT_NAME tilegrad-mpi-${PROJECT_VERSION})
target_include_directories(tilegrad_mpi PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(tilegrad_mpi PRIVATE _GNU_SOURCE)
target_compile_options(tilegrad_mpi PRIVATE ${warnings})
target_link_libraries(tilegrad_mpi PRIVATE PkgConfig::STARPU_MPI MPI::MPI_C Threads::Threads m)

set_property(SOURCE runtime/exec/ranks/join.c PROPERTY COMPILE_DEFINITIONS
             TG_MPI_MODULE="libtilegrad-mpi-${PROJECT_VERSION}.so")
list(APPEND CMAKE_BUILD_RPATH ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
