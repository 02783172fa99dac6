# The CUDA kernels, as the object library tilegrad_cuda. Only the small CUDA runtime is linked: a
# worker loads cuBLASLt and cuDNN when it first needs them, and cuRAND's generator is a header.

option(TILEGRAD_CUDNN "Use cuDNN, for convolutions and fused attention on a GPU, if it is found" ON)

# Machine code runs on the cards of its major version, so 100 serves 10.3 too. The one entry without
# "-real" also leaves PTX, which the driver compiles for any other later card.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(architectures 80-real 90)
    if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
        set(architectures 80-real 90-real 100 120-real)
    endif()
    set(CMAKE_CUDA_ARCHITECTURES ${architectures} CACHE STRING "The compute capabilities to build for")
endif()
enable_language(CUDA)
# This keeps CMake from linking programs with nvcc, so they are linked as C, with C's flags.
set(CMAKE_CUDA_LINKER_PREFERENCE 0)
# StarPU and the kernels must share one runtime, and CUDA::cudart below is it.
set(CMAKE_CUDA_RUNTIME_LIBRARY None)

string(REGEX MATCHALL "[0-9]+" capabilities "${CMAKE_CUDA_ARCHITECTURES}")
if(NOT capabilities)
    message(FATAL_ERROR "CMAKE_CUDA_ARCHITECTURES must list numbers, as in \"80;90\"")
endif()
list(SORT capabilities COMPARE NATURAL)
list(GET capabilities 0 oldest_capability)
# Hopper's fastest tensor-core instructions exist only in sm_90a, whose PTX suits no other card.
list(TRANSFORM CMAKE_CUDA_ARCHITECTURES REPLACE "^90$" "90a-real;90-virtual")
list(TRANSFORM CMAKE_CUDA_ARCHITECTURES REPLACE "^90-real$" "90a-real")
# Making PTX takes most of the compiler's time, so the machine code for Blackwell's 12.0 is made from
# the PTX for its 10.0.
set(more_machine_code "")
if("100" IN_LIST CMAKE_CUDA_ARCHITECTURES AND "120-real" IN_LIST CMAKE_CUDA_ARCHITECTURES)
    list(REMOVE_ITEM CMAKE_CUDA_ARCHITECTURES 120-real)
    set(more_machine_code --generate-code=arch=compute_100,code=sm_120)
endif()
target_compile_definitions(tilegrad_settings INTERFACE TG_WITH_CUDA
                           TG_OLDEST_CAPABILITY=${oldest_capability})
target_include_directories(tilegrad_settings SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS})

add_library(tilegrad_cuda_runtime INTERFACE)
target_link_libraries(tilegrad_cuda_runtime INTERFACE CUDA::cudart stdc++)

find_path(CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ${CUDNN_ROOT}/include)
find_library(CUDNN_LIBRARY NAMES cudnn libcudnn.so.9 HINTS ${CUDAToolkit_LIBRARY_DIR} ${CUDNN_ROOT}/lib)
set(TILEGRAD_HAS_CUDNN OFF)
if(TILEGRAD_CUDNN AND CUDNN_INCLUDE_DIR AND CUDNN_LIBRARY)
    file(STRINGS ${CUDNN_INCLUDE_DIR}/cudnn_version.h cudnn_version
         REGEX "define CUDNN_(MAJOR|MINOR|PATCHLEVEL) ")
    string(REGEX MATCHALL "[0-9]+" cudnn_version "${cudnn_version}")
    list(JOIN cudnn_version . cudnn_version)
    if(cudnn_version MATCHES "^9\\.")
        set(TILEGRAD_HAS_CUDNN ON)
        target_compile_definitions(tilegrad_settings INTERFACE TG_WITH_CUDNN)
        target_include_directories(tilegrad_settings SYSTEM INTERFACE ${CUDNN_INCLUDE_DIR})
        cmake_path(GET CUDNN_LIBRARY PARENT_PATH cudnn_folder)
        list(APPEND CMAKE_BUILD_RPATH ${cudnn_folder})
    endif()
endif()
if(NOT TILEGRAD_HAS_CUDNN)
    message(STATUS "Building without cuDNN 9, so convolutions will not run on a GPU")
endif()

file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS ops/*.cu rand/*.cu)
# The interpreter and the chains that NVRTC compiles must agree to the bit, so neither compiler may
# choose where to fuse a multiplication with an addition.
set_source_files_properties(ops/elementwise/cuda.cu PROPERTIES COMPILE_OPTIONS --fmad=false)
add_library(tilegrad_cuda OBJECT ${cuda_sources})
target_link_libraries(tilegrad_cuda PRIVATE tilegrad_settings)
set_target_properties(tilegrad_cuda PROPERTIES CUDA_STANDARD 17 CUDA_VISIBILITY_PRESET hidden)
target_compile_options(tilegrad_cuda PRIVATE -Xcompiler=-Wall ${more_machine_code})
if(TILEGRAD_WERROR)
    target_compile_options(tilegrad_cuda PRIVATE --Werror=all-warnings)
    set_property(TARGET tilegrad_cuda PROPERTY CUDA_COMPILER_LAUNCHER
                 ${CMAKE_CURRENT_LIST_DIR}/refuse-spills.sh ${CMAKE_CUDA_COMPILER_LAUNCHER})
endif()
# Some drivers for CUDA 12 cannot read the stronger compression.
if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 13)
    target_compile_options(tilegrad_cuda PRIVATE --compress-mode=size)
else()
    target_compile_options(tilegrad_cuda PRIVATE -Xfatbin=-compress-all)
endif()
# On cards other than Hopper, the backward pass of wide heads spills a few registers, since it
# already uses all that a thread may have. ptxas must not warn of that.
set_source_files_properties(ops/attention/flash_backward.cu PROPERTIES COMPILE_OPTIONS -Xptxas=--disable-warnings)
