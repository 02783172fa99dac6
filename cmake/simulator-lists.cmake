# Lists the library's sources that include a header of StarPU's, however indirectly, the functions
# that the simulator redirects, and the public ones.
# Run as: cmake -DROOT=<source tree> -DOUTPUT=<file> -P simulator-lists.cmake
cmake_minimum_required(VERSION 3.25)

file(GLOB_RECURSE scanned RELATIVE ${ROOT} ${ROOT}/runtime/*.[ch] ${ROOT}/scheduler/*.[ch]
     ${ROOT}/startup/*.[ch] ${ROOT}/simulation/*.[ch])
set(redirected "")
foreach(file IN LISTS scanned)
    file(STRINGS ${ROOT}/${file} lines REGEX "^(#include |REDIRECT\\()")
    foreach(line IN LISTS lines)
        if(line MATCHES "^REDIRECT\\((.*)\\)")
            list(APPEND redirected ${CMAKE_MATCH_1})
        elseif(line MATCHES "<(starpu.*|tilegrad/policy.h)>")
            list(APPEND includers_of_starpu ${file})
        elseif(line MATCHES "\"(.*)\"")
            list(APPEND includers_of_${CMAKE_MATCH_1} ${file})
        endif()
    endforeach()
endforeach()

set(sees_starpu "")
set(pending ${includers_of_starpu})
while(pending)
    list(POP_FRONT pending file)
    if(NOT file IN_LIST sees_starpu)
        list(APPEND sees_starpu ${file})
        list(APPEND pending ${includers_of_${file}})
    endif()
endwhile()
list(FILTER sees_starpu INCLUDE REGEX "\\.c$")
list(SORT sees_starpu)

file(GLOB headers RELATIVE ${ROOT} ${ROOT}/include/tilegrad/*.h)
list(APPEND scanned ${headers})
set(public_functions "")
foreach(header IN LISTS headers)
    file(READ ${ROOT}/${header} text)
    string(REGEX MATCHALL "\nTG_API[^;(=]*[ *\n]tg_[a-z0-9_]+\\(" declarations "${text}")
    list(TRANSFORM declarations REPLACE ".*[ *\n](tg_[a-z0-9_]+)\\($" "\\1")
    list(APPEND public_functions ${declarations})
endforeach()

file(CONFIGURE OUTPUT ${OUTPUT} @ONLY CONTENT
     "set(sees_starpu @sees_starpu@)\nset(redirected @redirected@)\nset(public_functions @public_functions@)\n")

# The scanned files go into a depfile, and not into the rule's DEPENDS, because the build would stop if
# one of those had been deleted or renamed.
list(TRANSFORM scanned PREPEND ${ROOT}/)
foreach(paths OUTPUT scanned)
    string(REPLACE " " "\\ " ${paths}_escaped "${${paths}}")
endforeach()
list(JOIN scanned_escaped " " inputs)
file(WRITE ${OUTPUT}.d "${OUTPUT_escaped}: ${inputs}\n")
