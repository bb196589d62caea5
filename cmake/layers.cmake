# portent_layer(NAME [DEPENDS layer...] [PUBLIC library...] [PRIVATE library...])
# Builds src/NAME as the library portent_NAME. Its *_test.cc files become the program NAME_test.
function(portent_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "DEPENDS;PUBLIC;PRIVATE")
  file(GLOB_RECURSE files CONFIGURE_DEPENDS "src/${name}/*.cc" "src/${name}/*.h")
  set(tests ${files})
  list(FILTER tests INCLUDE REGEX "_test\\.cc$")
  set(sources ${files})
  list(FILTER sources EXCLUDE REGEX "(_test|/main)\\.cc$")

  set(visible ${name})
  foreach(layer IN LISTS arg_DEPENDS)
    get_target_property(inherited portent_${layer} PORTENT_VISIBLE_LAYERS)
    list(APPEND visible ${inherited})
  endforeach()
  list(REMOVE_DUPLICATES visible)
  set(check "${PROJECT_SOURCE_DIR}/cmake/check_layer.cmake")
  add_custom_command(
    OUTPUT ${name}.checked
    COMMAND ${CMAKE_COMMAND} "-DFOLDER=${PROJECT_SOURCE_DIR}/src/${name}" "-DVISIBLE=${visible}" -P ${check}
    COMMAND ${CMAKE_COMMAND} -E touch ${name}.checked
    DEPENDS ${files} ${check}
    COMMENT "Checking what ${name} includes"
    VERBATIM)

  add_library(portent_${name} STATIC ${sources} ${name}.checked)
  set_target_properties(portent_${name} PROPERTIES PORTENT_VISIBLE_LAYERS "${visible}" LINKER_LANGUAGE CXX)
  target_include_directories(portent_${name} PUBLIC src include)
  list(TRANSFORM arg_DEPENDS PREPEND portent_)
  target_link_libraries(portent_${name} PUBLIC ${arg_DEPENDS} ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})

  # Optimizing instrumented code doubles the time to compile it, which pays only where the inner loops are.
  set(test_level -O1)
  if(PORTENT_SANITIZERS)
    set(test_level -O0)
    if(NOT name MATCHES "^(${PORTENT_OPTIMIZED_LAYERS})$")
      target_compile_options(portent_${name} PRIVATE -O0)
    endif()
    if(features IN_LIST visible)
      target_precompile_headers(portent_${name} PRIVATE <algorithm> <chrono> <filesystem> <fmt/ranges.h> <fstream> <map>
                                <mutex> <nlohmann/json.hpp> <ranges> <simdjson.h> <spdlog/spdlog.h>)
    endif()
  endif()

  if(tests AND BUILD_TESTING)
    add_executable(${name}_test EXCLUDE_FROM_ALL ${tests})
    target_link_libraries(${name}_test PRIVATE portent_${name} ${arg_PRIVATE} GTest::gmock_main rapidcheck)
    target_compile_options(${name}_test PRIVATE ${test_level})
    add_test(NAME ${name} COMMAND ${name}_test)
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1" TIMEOUT 600)
    add_dependencies(tests ${name}_test)
  endif()
endfunction()
