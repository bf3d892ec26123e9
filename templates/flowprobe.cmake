# Builds dataflow graphs into CMake targets. Printed by `flowprobe cmake`; needs CMake 3.18.
#
#   flowprobe_add_graph(TARGET GRAPH [INSTRUMENT SPEC...] [FLAGS FLAG...])
#   flowprobe_add_regions(TARGET [INSTRUMENT SPEC...] [FLAGS FLAG...])
#
# Linking TARGET gives the library, its C header and, where Fortran is enabled, its module. FLAGS are those of
# `flowprobe build` and `flowprobe regions`. The project's C++ compiler and CMAKE_CXX_FLAGS are used, if it has them.
include_guard(GLOBAL)
find_program(FLOWPROBE flowprobe REQUIRED)

# Makes TARGET of what `flowprobe COMMAND...` builds under NAME.
function(_flowprobe_target target name inputs)
  cmake_parse_arguments(PARSE_ARGV 3 own "" "" "COMMAND;INSTRUMENT;FLAGS")
  list(TRANSFORM own_INSTRUMENT PREPEND "--instrument=")
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}.flowprobe")
  set(library "${folder}/lib${name}.so")
  set(environment "")
  if(CMAKE_CXX_COMPILER_LOADED)
    list(APPEND environment "CXX=${CMAKE_CXX_COMPILER}" "CXXFLAGS=${CMAKE_CXX_FLAGS}")
  endif()
  set(outputs "${library}" "${folder}/${name}.h")
  if(CMAKE_Fortran_COMPILER_LOADED)
    list(APPEND outputs "${folder}/${name}.f90")
  endif()
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND "${CMAKE_COMMAND}" -E env ${environment} "${FLOWPROBE}" ${own_COMMAND} -o "${folder}" ${own_INSTRUMENT} ${own_FLAGS}
    COMMAND "${CMAKE_COMMAND}" -E touch_nocreate ${outputs}
    DEPENDS ${inputs} "${FLOWPROBE}"
    VERBATIM)
  add_custom_target(${target}_build DEPENDS ${outputs})

  add_library(${target}_library SHARED IMPORTED GLOBAL)
  set_target_properties(${target}_library PROPERTIES IMPORTED_LOCATION "${library}" IMPORTED_NO_SONAME TRUE)
  add_dependencies(${target}_library ${target}_build)
  if(CMAKE_Fortran_COMPILER_LOADED)
    add_library(${target} STATIC "${folder}/${name}.f90")
    set_target_properties(${target} PROPERTIES Fortran_MODULE_DIRECTORY "${folder}" POSITION_INDEPENDENT_CODE TRUE)
    add_dependencies(${target} ${target}_build)
  else()
    add_library(${target} INTERFACE)
  endif()
  target_include_directories(${target} INTERFACE "${folder}")
  target_link_libraries(${target} INTERFACE ${target}_library)
endfunction()

function(flowprobe_add_graph target graph)
  get_filename_component(graph "${graph}" ABSOLUTE)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${graph}")
  set(dialect ${ARGN})
  list(FILTER dialect INCLUDE REGEX "^--dialect=")
  execute_process(COMMAND "${FLOWPROBE}" check "${graph}" ${dialect} OUTPUT_VARIABLE verdict ERROR_VARIABLE problem)
  if(NOT verdict MATCHES "^ok: `([^`]+)`")
    message(FATAL_ERROR "flowprobe cannot build ${target}:\n${problem}")
  endif()
  set(name "${CMAKE_MATCH_1}")
  set(command build "${graph}")
  if(CMAKE_Fortran_COMPILER_LOADED)
    list(APPEND command --fortran)
  endif()
  _flowprobe_target(${target} ${name} "${graph}" COMMAND ${command} ${ARGN})
endfunction()

function(flowprobe_add_regions target)
  _flowprobe_target(${target} flowprobe_regions "" COMMAND regions ${ARGN})
endfunction()
