# The library, as a shared object for users and as an archive for the command and the tests, which
# reach past the public API. Sources are found by their folder, so a new op needs no edit here.

add_library(tilegrad_settings INTERFACE)
target_include_directories(tilegrad_settings INTERFACE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_include_directories(tilegrad_settings SYSTEM INTERFACE ${ONEDNN_INCLUDE_DIR} ${RANDOM123_INCLUDE_DIR} ${UTF8PROC_INCLUDE_DIR}
                           ${DLPACK_INCLUDE_DIR})
target_compile_definitions(tilegrad_settings INTERFACE _GNU_SOURCE TG_VERSION="${PROJECT_VERSION}")
set(warnings -Wall -Wextra -Wshadow -Wformat=2 -Wvla -Wstrict-prototypes -Wmissing-prototypes)
if(TILEGRAD_WERROR)
    list(APPEND warnings -Werror)
endif()
target_compile_options(tilegrad_settings INTERFACE "$<$<COMPILE_LANGUAGE:C>:${warnings}>")
target_link_libraries(tilegrad_settings INTERFACE PkgConfig::HWLOC PkgConfig::JANSSON PkgConfig::DEFLATE
                      PkgConfig::PCRE2 ZLIB::ZLIB OpenMP::OpenMP_C Threads::Threads ${ONEDNN_LIBRARY} m
                      PkgConfig::ZSTD ${UTF8PROC_LIBRARY} ${CMAKE_DL_LIBS})
# Every target links the real StarPU, except the simulator, which links its own build for SimGrid.
target_link_libraries(tilegrad_settings INTERFACE
                      $<$<NOT:$<BOOL:$<TARGET_PROPERTY:TILEGRAD_SIMULATES>>>:PkgConfig::STARPU>)
# A user's policy links nothing, and finds the functions of policy.h in the program that loads it.
target_link_options(tilegrad_settings INTERFACE LINKER:--export-dynamic)

set(library_folders runtime scheduler ops rand autodiff startup io nn simulation)
list(TRANSFORM library_folders APPEND /*.c OUTPUT_VARIABLE patterns)
file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS ${patterns})
list(FILTER library_sources EXCLUDE REGEX "/simulation/simgrid/")
set(vector_sources ${library_sources})
list(FILTER vector_sources INCLUDE REGEX "/cpu\\.c$")
list(FILTER library_sources EXCLUDE REGEX "(/cpu|_mpi)\\.c$")
if(TILEGRAD_HAS_CUDA)
    include(${CMAKE_CURRENT_LIST_DIR}/cuda.cmake)
    list(FILTER library_sources EXCLUDE REGEX "_absent\\.c$")
else()
    list(FILTER library_sources EXCLUDE REGEX "_cuda\\.c$")
endif()

include(${CMAKE_CURRENT_LIST_DIR}/embed.cmake)
file(GLOB page_files CONFIGURE_DEPENDS scheduler/report/page/* simulation/sweep/page/* cli/runs/page/*)
tilegrad_embed(${PROJECT_BINARY_DIR}/page_files.c ${page_files})
list(APPEND library_sources ${PROJECT_BINARY_DIR}/page_files.c)
file(GLOB machine_files CONFIGURE_DEPENDS simulation/machines/*.json)
tilegrad_embed(${PROJECT_BINARY_DIR}/machine_files.c ${machine_files})
list(APPEND library_sources ${PROJECT_BINARY_DIR}/machine_files.c)
if(TILEGRAD_HAS_CUDA)
    # The headers of the kernels that are compiled at run time.
    set(kernel_headers ops/cuda/builtin.cuh ops/cuda/walk.cuh ops/cuda/pack.cuh runtime/base/numeric.h
        ops/real_math.h ops/elementwise/formulas.h ops/elementwise/values.cuh ops/elementwise/compiled.cuh)
    list(TRANSFORM kernel_headers PREPEND ${PROJECT_SOURCE_DIR}/)
    tilegrad_embed(${PROJECT_BINARY_DIR}/kernel_headers.c ${kernel_headers})
    list(APPEND library_sources ${PROJECT_BINARY_DIR}/kernel_headers.c)
endif()

include(${CMAKE_CURRENT_LIST_DIR}/mpi.cmake)

add_library(tilegrad_objects OBJECT ${library_sources})
target_link_libraries(tilegrad_objects PRIVATE tilegrad_settings)
set(library_objects $<TARGET_OBJECTS:tilegrad_objects>)

# Each cpu.c is compiled once per instruction set, and tg_init chooses among them.
set(instruction_sets baseline)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    list(APPEND instruction_sets avx2 avx512)
endif()
set(avx2_flags -march=x86-64-v3)
set(avx512_flags -march=x86-64-v4 -mprefer-vector-width=512)
foreach(isa IN LISTS instruction_sets)
    add_library(tilegrad_${isa} OBJECT ${vector_sources})
    target_link_libraries(tilegrad_${isa} PRIVATE tilegrad_settings)
    target_compile_definitions(tilegrad_${isa} PRIVATE TG_ISA=${isa})
    # These let loops vectorize and change no result for NaN or infinity, unlike -ffast-math.
    target_compile_options(tilegrad_${isa} PRIVATE ${${isa}_flags} -fno-math-errno -fno-trapping-math
                           -ffp-contract=fast)
    list(APPEND library_objects $<TARGET_OBJECTS:tilegrad_${isa}>)
endforeach()

add_library(tilegrad_static STATIC ${library_objects})
target_link_libraries(tilegrad_static PUBLIC tilegrad_settings)

add_library(tilegrad SHARED ${library_objects})
add_library(tilegrad::tilegrad ALIAS tilegrad)
target_link_libraries(tilegrad PRIVATE tilegrad_settings)
target_include_directories(tilegrad PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set_target_properties(tilegrad PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                      LINK_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/exports.map)
target_link_options(tilegrad PRIVATE LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map)

if(TILEGRAD_HAS_MPI)
    add_dependencies(tilegrad_static tilegrad_mpi)
    add_dependencies(tilegrad tilegrad_mpi)
endif()

# What a policy is built with. It links nothing, so one file serves every program that may load it.
add_library(tilegrad_policy INTERFACE)
add_library(tilegrad::policy ALIAS tilegrad_policy)
target_include_directories(tilegrad_policy INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_include_directories(tilegrad_policy SYSTEM INTERFACE "$<BUILD_INTERFACE:${STARPU_INCLUDE_DIRS}>")
# StarPU's headers need POSIX's threads, which strict C11 hides.
target_compile_definitions(tilegrad_policy INTERFACE _DEFAULT_SOURCE)

if(TILEGRAD_HAS_CUDA)
    foreach(library tilegrad_static tilegrad)
        target_sources(${library} PRIVATE $<TARGET_OBJECTS:tilegrad_cuda>)
        target_link_libraries(${library} PRIVATE tilegrad_cuda_runtime)
    endforeach()
endif()
