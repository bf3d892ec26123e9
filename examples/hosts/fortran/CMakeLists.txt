# Builds ../smooth.sdfg and a Fortran host that calls it.
#   cmake -S . -B build && cmake --build build && build/host
cmake_minimum_required(VERSION 3.18)
project(host CXX Fortran)

find_program(FLOWPROBE flowprobe REQUIRED)
execute_process(COMMAND ${FLOWPROBE} cmake OUTPUT_FILE ${PROJECT_BINARY_DIR}/flowprobe.cmake)
include(${PROJECT_BINARY_DIR}/flowprobe.cmake)

flowprobe_add_graph(smooth ../smooth.sdfg)
add_executable(host main.f90)
target_link_libraries(host PRIVATE smooth)
