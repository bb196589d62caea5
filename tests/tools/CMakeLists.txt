# Programs that the Python tests drive.
add_executable(llama_reference EXCLUDE_FROM_ALL llama_reference.cc)
target_link_libraries(llama_reference PRIVATE llama nlohmann_json::nlohmann_json)
add_dependencies(tests llama_reference)
