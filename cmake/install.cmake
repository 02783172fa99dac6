# What `cmake --install` and CPack put in a prefix. The result may be moved, and needs neither the
# checkout nor the cache.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
include(${CMAKE_CURRENT_LIST_DIR}/search-paths.cmake)

# The relative path from one installed folder to another. Installed files find each other by such paths,
# so that the prefix can be moved.
function(installed_path result from to)
    cmake_path(ABSOLUTE_PATH from BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
    cmake_path(ABSOLUTE_PATH to BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
    file(RELATIVE_PATH path ${from} ${to})
    set(${result} ${path} PARENT_SCOPE)
endfunction()

# A StarPU that we built goes into a folder of our own, where it cannot shadow the site's.
set(private_libraries ${CMAKE_INSTALL_LIBDIR}/tilegrad)
function(install_starpu prefix destination)
    file(GLOB libraries ${prefix}/lib/libstarpu*.so.*)
    install(FILES ${libraries} DESTINATION ${destination})
    # StarPU's other libraries, such as libstarpumpi, would otherwise look for libstarpu in the build's cache.
    list(FILTER libraries INCLUDE REGEX "/libstarpu[a-z]+-[0-9.]+\\.so\\.[0-9]+\\.[0-9.]+$")
    foreach(library IN LISTS libraries)
        cmake_path(GET library FILENAME name)
        set_path_once_installed(${destination} ${name} $ORIGIN)
    endforeach()
endfunction()

installed_path(from_programs ${CMAKE_INSTALL_BINDIR} ${private_libraries})
install_binary(tilegrad_command ${CMAKE_INSTALL_BINDIR} ${from_programs})
if(TILEGRAD_HAS_SIMULATOR)
    install_binary(tilegrad_simulator ${CMAKE_INSTALL_BINDIR} ${from_programs})
endif()
install_binary(tilegrad ${CMAKE_INSTALL_LIBDIR} tilegrad EXPORT tilegrad)
if(TILEGRAD_HAS_MPI)
    install_binary(tilegrad_mpi ${private_libraries} .)
endif()
install(DIRECTORY include/tilegrad TYPE INCLUDE)

set(policy_includes ${STARPU_INCLUDE_DIRS})
list(REMOVE_ITEM policy_includes ${CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES})
set(policy_cflags "-D_DEFAULT_SOURCE -I\${includedir}")
if(NOT use_site_starpu)
    install_starpu(${starpu_prefix} ${private_libraries})
    set(starpu_headers ${starpu_prefix}/include/starpu/1.4)
    install(DIRECTORY ${starpu_headers}/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tilegrad/starpu
            FILES_MATCHING PATTERN *.h)
    list(REMOVE_ITEM policy_includes ${starpu_headers})
    string(APPEND policy_cflags " -I\${includedir}/tilegrad/starpu")
    target_include_directories(tilegrad_policy SYSTEM INTERFACE
                               $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/tilegrad/starpu>)
endif()
foreach(folder IN LISTS policy_includes)
    string(APPEND policy_cflags " -isystem ${folder}")
    target_include_directories(tilegrad_policy SYSTEM INTERFACE $<INSTALL_INTERFACE:${folder}>)
endforeach()
install(TARGETS tilegrad_policy tilegrad_simulated EXPORT tilegrad)

# find_package(tilegrad). The library's dependencies are all private, so there are none to find.
foreach(target tilegrad tilegrad_policy tilegrad_simulated)
    target_include_directories(${target} INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endforeach()
set_target_properties(tilegrad_policy PROPERTIES EXPORT_NAME policy)
set_target_properties(tilegrad_simulated PROPERTIES EXPORT_NAME simulated)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tilegrad)
install(EXPORT tilegrad NAMESPACE tilegrad:: DESTINATION ${package_folder} FILE tilegradTargets.cmake)
file(CONFIGURE OUTPUT tilegradConfig.cmake @ONLY
     CONTENT "include(\"\${CMAKE_CURRENT_LIST_DIR}/tilegradTargets.cmake\")\n")
write_basic_package_version_file(tilegradConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/tilegradConfig.cmake ${PROJECT_BINARY_DIR}/tilegradConfigVersion.cmake
        DESTINATION ${package_folder})

function(install_pkg_config pc_name pc_description pc_cflags pc_libs)
    installed_path(to_includes ${CMAKE_INSTALL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_INCLUDEDIR})
    configure_file(cmake/tilegrad.pc.in ${pc_name}.pc @ONLY)
    install(FILES ${PROJECT_BINARY_DIR}/${pc_name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()
install_pkg_config(tilegrad "${PROJECT_DESCRIPTION}" "-I\${includedir}" "-L\${libdir} -ltilegrad")
install_pkg_config(tilegrad-policy "Builds a scheduling policy for tilegrad" "${policy_cflags}" "")
install_pkg_config(tilegrad-simulated "Builds a program for tilegrad simulate" "-fPIC -I\${includedir}" -shared)

# The man page is made from the command's own help, so the command must be able to run on this machine.
if(NOT CMAKE_CROSSCOMPILING)
    add_custom_command(OUTPUT tilegrad.1 VERBATIM
                       COMMAND ${PROJECT_SOURCE_DIR}/scripts/manual.sh $<TARGET_FILE:tilegrad_command> tilegrad.1
                       DEPENDS tilegrad_command scripts/manual.sh)
    add_custom_target(tilegrad_manual ALL DEPENDS tilegrad.1)
    install(FILES ${PROJECT_BINARY_DIR}/tilegrad.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()
install(FILES cli/completion.bash RENAME tilegrad
        DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/bash-completion/completions)
install(FILES README.md LICENSE TYPE DOC)
# StarPU's licence asks for a notice of our changes to it, which the patches give.
set(own_starpus ${starpu_prefix} ${simulating_starpu_prefix})
if(own_starpus)
    list(GET own_starpus 0 own_starpu)
    install(FILES ${own_starpu}/share/doc/starpu/AUTHORS ${own_starpu}/share/doc/starpu/COPYING.LGPL
            DESTINATION ${CMAKE_INSTALL_DOCDIR}/starpu)
    install(DIRECTORY cmake/starpu/ DESTINATION ${CMAKE_INSTALL_DOCDIR}/starpu PATTERN *.cmake EXCLUDE)
endif()
install(DIRECTORY docs examples TYPE DOC PATTERN CMakeLists.txt EXCLUDE)

if(PROJECT_IS_TOP_LEVEL)
    include(${CMAKE_CURRENT_LIST_DIR}/package.cmake)
endif()
