# The program, the library with its headers and CMake package, and the systemd unit.
include(CMakePackageConfigHelpers)

# The libraries that Portent was built with stay where they are, unless `make package` copies them. With two paths,
# CMake would pad the build's with an empty entry, which stands for the current folder.
set_target_properties(portent portent_public PROPERTIES INSTALL_RPATH "${CMAKE_BUILD_RPATH}" BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS portent)
install(TARGETS portent_public EXPORT Portent LIBRARY DESTINATION lib FILE_SET HEADERS)
install(EXPORT Portent NAMESPACE Portent:: FILE PortentConfig.cmake DESTINATION lib/cmake/Portent)
write_basic_package_version_file(PortentConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES "${PROJECT_BINARY_DIR}/PortentConfigVersion.cmake" DESTINATION lib/cmake/Portent)
install(FILES deploy/portent.service examples/iris.onnx DESTINATION share/portent)
