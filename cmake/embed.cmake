# cmake -DFOLDER=... -DFILES=... -DOUTPUT=... -P embed.cmake
# Writes the source behind server/embedded_files.h. The files are text, and are named by their paths from FOLDER.
set(source "#include \"server/embedded_files.h\"\n\n")
string(APPEND source "std::optional<std::string_view> portent::EmbeddedFile(std::string_view name) {\n")
foreach(name IN LISTS FILES)
  file(READ "${FOLDER}/${name}" text)
  string(APPEND source "  if (name == \"${name}\") return R\"embedded(${text})embedded\";\n")
endforeach()
file(WRITE "${OUTPUT}" "${source}  return std::nullopt;\n}\n")
