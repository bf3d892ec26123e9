# Generates the sources of ../smooth.sdfg, and builds them and a Fortran host with this project's compilers.
#   cmake -S . -B build && cmake --build build && build/host
cmake_minimum_required(VERSION 3.18)
project(host CXX Fortran)

find_program(FLOWPROBE flowprobe REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

set(graph ${PROJECT_SOURCE_DIR}/../smooth.sdfg)
set(generated ${PROJECT_BINARY_DIR}/smooth)
add_custom_command(
  OUTPUT ${generated}/smooth.cpp ${generated}/smooth.f90
  COMMAND ${FLOWPROBE} codegen ${graph} -o ${generated} --fortran
  DEPENDS ${graph} ${FLOWPROBE}
  VERBATIM)

add_library(smooth STATIC ${generated}/smooth.cpp ${generated}/smooth.f90)
target_compile_features(smooth PRIVATE cxx_std_17)
target_link_libraries(smooth PRIVATE OpenMP::OpenMP_CXX)

add_executable(host main.f90)
target_link_libraries(host PRIVATE smooth)
