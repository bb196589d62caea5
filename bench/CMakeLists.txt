# Programs that the benchmarks drive. They are built with the tests, so that they are linted and keep compiling.
foreach(program decoder_speed random_model)
  add_executable(${program} EXCLUDE_FROM_ALL ${program}.cc)
  target_link_libraries(${program} PRIVATE portent_decoder hwy::hwy)
  add_dependencies(tests ${program})
endforeach()

add_executable(grpc_load EXCLUDE_FROM_ALL grpc_load.cc)
target_link_libraries(grpc_load PRIVATE portent_base gRPC::grpc++)
add_dependencies(tests grpc_load)

add_executable(tokenizer_speed EXCLUDE_FROM_ALL tokenizer_speed.cc)
target_link_libraries(tokenizer_speed PRIVATE portent_features)
add_dependencies(tests tokenizer_speed)

add_executable(library_speed EXCLUDE_FROM_ALL library_speed.cc)
target_link_libraries(library_speed PRIVATE portent_base Portent::Portent)
add_dependencies(tests library_speed)
