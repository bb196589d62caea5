# Every preset replays the targets' seeds and past findings. The preset `asan` also has a libFuzzer program for each.
add_library(fuzz_harness STATIC EXCLUDE_FROM_ALL harness.cc sample_models.cc)
target_include_directories(fuzz_harness PUBLIC "${PROJECT_SOURCE_DIR}")
target_link_libraries(fuzz_harness PUBLIC portent_formats)
target_compile_options(fuzz_harness PUBLIC -O0) # For a quick build: the inputs are tiny.

add_executable(fuzz_replay EXCLUDE_FROM_ALL replay.cc)
add_dependencies(tests fuzz_replay)
add_test(NAME fuzz_replay COMMAND "${PROJECT_SOURCE_DIR}/build/env/check/bin/python" -m tests.fuzz.replay
                                  $<TARGET_FILE:fuzz_replay> WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
set_tests_properties(fuzz_replay PROPERTIES TIMEOUT 600)

# fuzz_target(NAME library...)
function(fuzz_target name)
  add_library(fuzzed_${name} OBJECT EXCLUDE_FROM_ALL ${name}.cc)
  target_link_libraries(fuzzed_${name} PUBLIC fuzz_harness ${ARGN})
  target_link_libraries(fuzz_replay PRIVATE fuzzed_${name})
  if(PORTENT_SANITIZERS MATCHES fuzzer)
    add_executable(fuzz_${name} EXCLUDE_FROM_ALL)
    target_link_libraries(fuzz_${name} PRIVATE fuzzed_${name} -fsanitize=fuzzer)
  endif()
endfunction()

fuzz_target(files absl::crc32c)
fuzz_target(grammar portent_generate)
fuzz_target(models portent_catalog)
fuzz_target(pipeline)
fuzz_target(requests portent_server)
fuzz_target(state portent_batch)
fuzz_target(tensors portent_server rpc_messages)
