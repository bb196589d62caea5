cmake_minimum_required(VERSION 4.4)
project(Portent VERSION 0.1.0 LANGUAGES CXX)
set(PORTENT_SANITIZERS "" CACHE STRING "A value for -fsanitize, with Clang")
if(NOT PORTENT_SANITIZERS AND (NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU" OR CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16))
  message(FATAL_ERROR "Portent needs GCC 16 or later: `make build` installs it.")
endif()

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_OPTIMIZE_DEPENDENCIES ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin" CACHE PATH "Where the programs go")

# No -march: Highway, simdjson and ONNX Runtime each choose their instructions at run time.
# No contraction: a sum must round the same way in every tile shape.
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion -Wno-missing-field-initializers -Werror
                    -ffp-contract=off -fno-semantic-interposition)
if(PORTENT_SANITIZERS)
  add_compile_options(-fsanitize=${PORTENT_SANITIZERS} -fno-sanitize-recover=all -fno-omit-frame-pointer
                      "-fsanitize-ignorelist=${PROJECT_SOURCE_DIR}/tests/sanitizers/ignorelist.txt")
  add_link_options(-fsanitize=${PORTENT_SANITIZERS})
  # Left to itself, simdjson lays its parser out differently in the layers that aren't optimized.
  add_compile_definitions(SIMDJSON_DEVELOPMENT_CHECKS=0)
endif()

# A later package asks for this, so without it the second configure would add -pthread and rebuild everything.
set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)
foreach(package CLI11 CURL JPEG OpenSSL PNG SQLite3 WebP absl hwy indicators llama nlohmann_json
                onnxruntime protobuf gRPC prometheus-cpp simdjson simdutf spdlog tomlplusplus utf8proc zlib-ng)
  find_package(${package} REQUIRED)
endforeach()
find_package(Boost CONFIG REQUIRED COMPONENTS url)
find_package(PCRE2 CONFIG REQUIRED COMPONENTS 8BIT)

option(BUILD_TESTING "Define the tests, examples and benchmarks" ON)
if(BUILD_TESTING)
  find_package(GTest REQUIRED)
  find_package(rapidcheck REQUIRED)
  enable_testing()
  add_custom_target(tests)
endif()
include(cmake/layers.cmake)

function(portent_protos name)
  add_library(${name} STATIC ${ARGN})
  protobuf_generate(TARGET ${name} APPEND_PATH)
  target_include_directories(${name} SYSTEM PUBLIC "${PROJECT_BINARY_DIR}")
  target_link_libraries(${name} PUBLIC protobuf::libprotobuf)
  target_compile_options(${name} PRIVATE -w)
endfunction()
portent_protos(onnx_fields src/tensor/onnx_fields.proto)
portent_protos(example_fields src/features/table/example.proto)
file(GLOB rpc_protos CONFIGURE_DEPENDS src/server/rpc/proto/*.proto)
portent_protos(rpc_messages ${rpc_protos})

if(PORTENT_SANITIZERS)
  # Abseil's header calls this in a build with checks, and its library was built without.
  file(CONFIGURE OUTPUT absl_mutex.cc CONTENT "#include <absl/synchronization/mutex.h>\nvoid absl::Mutex::Dtor() {}\n")
  add_library(absl_mutex STATIC "${PROJECT_BINARY_DIR}/absl_mutex.cc")
  target_link_libraries(absl_mutex PRIVATE absl::synchronization)
  target_link_libraries(gRPC::grpc++ INTERFACE absl_mutex)
endif()

# These targets add nothing that the kernels use, or have vectors of unknown size.
target_compile_definitions(hwy::hwy INTERFACE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2|HWY_ALL_SVE)")

portent_layer(base PUBLIC Boost::headers nlohmann_json::nlohmann_json prometheus-cpp::core spdlog::spdlog
              Threads::Threads PRIVATE simdutf::simdutf zlib-ng::zlib)
portent_layer(tensor DEPENDS base PUBLIC simdjson::simdjson PRIVATE hwy::hwy onnx_fields)
portent_layer(features DEPENDS tensor PRIVATE example_fields hwy::hwy JPEG::JPEG PCRE2::8BIT PNG::PNG
              tomlplusplus::tomlplusplus utf8proc::utf8proc WebP::webpdemux)
portent_layer(formats DEPENDS features PRIVATE absl::crc32c zlib-ng::zlib)
portent_layer(predict DEPENDS features PRIVATE onnx_fields onnxruntime::onnxruntime)
portent_layer(decoder DEPENDS base PUBLIC llama ggml::ggml PRIVATE hwy::hwy ${CMAKE_DL_LIBS})
if(PORTENT_SANITIZERS)
  # The kernels keep only their checks on addresses. With the rest, they take many minutes to build and to run.
  set(kernel_options -O2 -g0 -fno-sanitize=undefined,thread,fuzzer-no-link -fno-sanitize-address-use-after-scope)
else()
  # With these passes on, GCC copies or defers a tile's sums until they spill, and turns plain stores into scatters.
  set(kernel_options -fno-tree-pre -fno-tree-ter -fno-tree-reassoc -fno-tree-vectorize
                     -fno-tree-loop-distribute-patterns)
endif()
set_source_files_properties(src/decoder/cpu/kernels.cc PROPERTIES COMPILE_OPTIONS "${kernel_options}")
portent_layer(generate DEPENDS decoder predict PRIVATE simdutf::simdutf)
portent_layer(catalog DEPENDS generate PRIVATE Boost::url CURL::libcurl OpenSSL::Crypto SQLite3::SQLite3)
portent_layer(batch DEPENDS catalog formats)
portent_layer(service DEPENDS batch)
portent_layer(server DEPENDS service PRIVATE Boost::url gRPC::grpc++ OpenSSL::SSL rpc_messages)
set(server "${PROJECT_SOURCE_DIR}/src/server")
file(GLOB embedded RELATIVE "${server}" CONFIGURE_DEPENDS "${server}/openapi_schemas.json" "${server}/console/*")
list(TRANSFORM embedded PREPEND "${server}/" OUTPUT_VARIABLE embedded_paths)
add_custom_command(
  OUTPUT embedded_files.cc
  COMMAND ${CMAKE_COMMAND} "-DFOLDER=${server}" "-DFILES=${embedded}" -DOUTPUT=embedded_files.cc -P
          "${PROJECT_SOURCE_DIR}/cmake/embed.cmake"
  DEPENDS ${embedded_paths} cmake/embed.cmake
  VERBATIM)
target_sources(portent_server PRIVATE embedded_files.cc)
portent_layer(library DEPENDS catalog formats)
portent_layer(cli DEPENDS library server PUBLIC CLI11::CLI11 PRIVATE Boost::url indicators::indicators)

add_executable(portent src/cli/main.cc)
target_link_libraries(portent PRIVATE portent_cli)
set_source_files_properties(src/catalog/performance.cc src/cli/main.cc src/server/openapi.cc
                            src/service/status_documents.cc
                            PROPERTIES COMPILE_DEFINITIONS PORTENT_VERSION="${PROJECT_VERSION}")

# What a program links to use include/portent. It sees no other header, and no other library.
file(GLOB public_headers CONFIGURE_DEPENDS include/portent/*.h)
add_library(portent_public SHARED)
add_library(Portent::Portent ALIAS portent_public)
target_sources(portent_public PUBLIC FILE_SET HEADERS BASE_DIRS include FILES ${public_headers})
target_compile_features(portent_public INTERFACE cxx_std_23)
target_link_libraries(portent_public PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,portent_library>)
target_link_options(portent_public PRIVATE "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map")
set_target_properties(portent_public PROPERTIES OUTPUT_NAME portent EXPORT_NAME Portent LINKER_LANGUAGE CXX
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
include(cmake/install.cmake)

if(BUILD_TESTING)
  add_subdirectory(examples)
  add_dependencies(tests ask classify)
  add_subdirectory(tests/fuzz)
  add_subdirectory(tests/tools)
  add_subdirectory(bench)
endif()
