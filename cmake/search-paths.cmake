# Where the installed programs and libraries look for the libraries that they need.

# The folders of the site's libraries stay in the search path, as environment modules and Spack need.
# Only the system's standard folders are left out. CMake would leave out all that the compiler searches
# by itself, but a module adds its own folder to those, through LIBRARY_PATH.
set(site_libraries ${HWLOC_LINK_LIBRARIES} ${JANSSON_LINK_LIBRARIES} ${PCRE2_LINK_LIBRARIES} ${ZLIB_LIBRARIES}
                   ${DEFLATE_LINK_LIBRARIES} ${ONEDNN_LIBRARY} ${OpenMP_C_LIBRARIES} ${MPI_C_LIBRARIES}
                   ${SIMGRID_LINK_LIBRARIES} ${UTF8PROC_LIBRARY} ${ZSTD_LINK_LIBRARIES})
set(build_folders ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
if(use_site_starpu)
    list(APPEND site_libraries ${STARPU_LINK_LIBRARIES})
else()
    list(APPEND build_folders ${starpu_prefix}/lib)
endif()

set(site_folders ${CMAKE_BUILD_RPATH} ${CUDAToolkit_LIBRARY_DIR})
list(FILTER site_libraries INCLUDE REGEX "^/.*\\.so[.0-9]*$")
foreach(library IN LISTS site_libraries)
    file(REAL_PATH ${library} library)
    cmake_path(GET library PARENT_PATH folder)
    list(APPEND site_folders ${folder})
endforeach()
list(REMOVE_ITEM site_folders ${build_folders} ${CMAKE_PLATFORM_IMPLICIT_LINK_DIRECTORIES}
     /lib/${CMAKE_LIBRARY_ARCHITECTURE} /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE})
# When cross-compiling, the folders of this machine say nothing about those of the target.
if(CMAKE_CROSSCOMPILING)
    set(site_folders "")
endif()
list(PREPEND site_folders ${CMAKE_INSTALL_RPATH})
list(REMOVE_DUPLICATES site_folders)

# Sets the search path of an installed file to the further arguments. The path is overwritten in place, so
# it must be no longer than the one that the file was linked with.
function(set_path_once_installed folder name)
    cmake_path(ABSOLUTE_PATH folder BASE_DIRECTORY "\${CMAKE_INSTALL_PREFIX}")
    list(JOIN ARGN : path)
    install(CODE "file(RPATH_SET FILE \"\$ENV{DESTDIR}${folder}/${name}\" NEW_RPATH [[${path}]])")
endfunction()

# To make room for the installed path, CMake would pad the build's with empty entries, and each of
# those stands for the working folder. So the build's path is the installed one with more behind it.
function(install_binary target folder to_private_libraries)
    set(path $ORIGIN/${to_private_libraries} ${site_folders})
    set_target_properties(${target} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH OFF
                          INSTALL_RPATH "${path};${build_folders}")
    install(TARGETS ${target} ${ARGN} DESTINATION ${folder})
    set_path_once_installed(${folder} $<TARGET_FILE_NAME:${target}> ${path})
endfunction()
