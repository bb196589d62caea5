# Programs that the Python tests drive.
add_executable(llama_reference EXCLUDE_FROM_ALL llama_reference.cc)
target_link_libraries(llama_reference PRIVATE llama nlohmann_json::nlohmann_json)

add_executable(text_tokens EXCLUDE_FROM_ALL text_tokens.cc)
target_link_libraries(text_tokens PRIVATE portent_features)

add_executable(public_api_test EXCLUDE_FROM_ALL public_api_test.cc)
target_link_libraries(public_api_test PRIVATE Portent::Portent GTest::gmock_main)

add_executable(decoder_logits EXCLUDE_FROM_ALL decoder_logits.cc)
target_link_libraries(decoder_logits PRIVATE portent_decoder)

add_executable(kernel_outputs EXCLUDE_FROM_ALL kernel_outputs.cc)
target_link_libraries(kernel_outputs PRIVATE portent_decoder)

add_dependencies(tests kernel_outputs llama_reference decoder_logits text_tokens public_api_test)
