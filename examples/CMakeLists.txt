# A project of its own, against an installed Portent:
#   cmake -S examples -B examples-build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build examples-build
cmake_minimum_required(VERSION 3.25...4.4)
project(PortentExamples LANGUAGES CXX)
if(PROJECT_IS_TOP_LEVEL)
  find_package(Portent 0.1 REQUIRED)
endif()

foreach(program ask classify)
  add_executable(${program} ${program}.cc)
  target_link_libraries(${program} PRIVATE Portent::Portent)
endforeach()
