# A model with a Fortran time loop and two graphs, one of which communicates.
#   cmake -S . -B build -DMEASURE=auto && cmake --build build && mpirun -n 2 build/model
cmake_minimum_required(VERSION 3.18)
project(model CXX Fortran)
set(MEASURE "" CACHE STRING "What to measure, as for `flowprobe -i`")

find_package(MPI REQUIRED COMPONENTS Fortran)
find_program(FLOWPROBE flowprobe REQUIRED)
execute_process(COMMAND ${FLOWPROBE} cmake OUTPUT_FILE ${PROJECT_BINARY_DIR}/flowprobe.cmake)
include(${PROJECT_BINARY_DIR}/flowprobe.cmake)

flowprobe_add_graph(diffuse diffuse.sdfgz INSTRUMENT ${MEASURE})
flowprobe_add_graph(total_heat total_heat.sdfgz INSTRUMENT ${MEASURE})
flowprobe_add_regions(regions INSTRUMENT ${MEASURE})

add_executable(model main.f90)
target_link_libraries(model PRIVATE diffuse total_heat regions MPI::MPI_Fortran)
