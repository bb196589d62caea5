# Programs that the benchmarks drive. They are built with the tests, so that they are linted and keep compiling.
foreach(program decoder_speed random_model)
  add_executable(${program} EXCLUDE_FROM_ALL ${program}.cc)
  target_link_libraries(${program} PRIVATE portent_decoder hwy::hwy)
  add_dependencies(tests ${program})
endforeach()
