# Included by the top CMakeLists.txt, so that both tools/ and tests/ can use C++ and the function below.

set(TILEGRAD_HAS_EMULATOR OFF)
if(TILEGRAD_HAS_CUDA AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    enable_language(CXX)
    if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
        set(TILEGRAD_HAS_EMULATOR ON)
    endif()
endif()
if(NOT TILEGRAD_HAS_EMULATOR)
    return()
endif()

include(CheckCSourceRuns)
check_c_source_runs("int main(void) { return !__builtin_cpu_supports(\"fma\"); }" host_has_fma)

# Makes `target` an object library of .cu files compiled for the host. A program takes its
# $<TARGET_OBJECTS:target> and links tilegrad_emulator.
function(tilegrad_emulated_objects target)
    # Each file is compiled through a wrapper, which leaves its own language setting to nvcc.
    set(wrappers "")
    foreach(source IN LISTS ARGN)
        cmake_path(ABSOLUTE_PATH source NORMALIZE)
        cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE name)
        string(MAKE_C_IDENTIFIER ${name} name)
        set(wrapper ${CMAKE_CURRENT_BINARY_DIR}/${target}_sources/${name}.cpp)
        file(CONFIGURE OUTPUT ${wrapper} CONTENT "#include <cuda_runtime.h>\n#include \"${source}\"\n")
        list(APPEND wrappers ${wrapper})
        get_source_file_property(options ${source} DIRECTORY ${PROJECT_SOURCE_DIR} COMPILE_OPTIONS)
        if(--fmad=false IN_LIST options)
            set_source_files_properties(${wrapper} PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
        endif()
    endforeach()

    add_library(${target} OBJECT ${wrappers})
    set_target_properties(${target} PROPERTIES CXX_STANDARD 17 CXX_VISIBILITY_PRESET hidden)
    target_link_libraries(${target} PRIVATE tilegrad_settings tilegrad_emulator)
    target_include_directories(${target} SYSTEM BEFORE PRIVATE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/include)
    target_compile_definitions(${target} PRIVATE TILEGRAD_EMULATED)
    # The sanitizers only insert calls, which kernels/access.c answers; their libraries are not linked.
    target_compile_options(${target} PRIVATE -O2 -Wall -Wno-unknown-pragmas -fno-strict-aliasing
                           -fno-extern-tls-init -ftls-model=initial-exec
                           -fno-sanitize=all -fsanitize=thread,alignment -fsanitize-recover=alignment
                           --param=tsan-instrument-func-entry-exit=0)
    # nvcc fuses multiplications with additions unless the source forbids it.
    if(host_has_fma)
        target_compile_options(${target} PRIVATE -mfma -ffp-contract=fast)
    endif()
endfunction()
