# The compiler and libraries of environment.yml, which the Makefile links at build/env/build.
file(REAL_PATH "${CMAKE_CURRENT_LIST_DIR}/../build/env/build" PORTENT_TOOLS)
if(NOT EXISTS "${PORTENT_TOOLS}/bin")
  message(FATAL_ERROR "The build tools are not installed: run `make build` once.")
endif()

set(CMAKE_CXX_COMPILER "${PORTENT_TOOLS}/bin/x86_64-conda-linux-gnu-g++")
set(CMAKE_MAKE_PROGRAM "${PORTENT_TOOLS}/bin/ninja" CACHE FILEPATH "")
set(CMAKE_PREFIX_PATH "${PORTENT_TOOLS}")
set(CMAKE_BUILD_RPATH "${PORTENT_TOOLS}/lib")
# mold cannot read the linker script by which GCC adds libatomic, and nothing here needs it.
set(CMAKE_EXE_LINKER_FLAGS_INIT "-B${PORTENT_TOOLS}/bin -fuse-ld=mold -fno-link-libatomic -Wl,--as-needed")

# libFuzzer needs Clang, and shares its build with the sanitized tests. Clang is given GCC's standard library, so that
# it links with the same packages.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES PORTENT_SANITIZERS)
if(PORTENT_SANITIZERS)
  file(REAL_PATH "${CMAKE_CURRENT_LIST_DIR}/../build/env/clang" PORTENT_CLANG)
  set(CMAKE_CXX_COMPILER "${PORTENT_CLANG}/bin/clang++-22")
  set(CMAKE_CXX_FLAGS_INIT
      "--gcc-toolchain=${PORTENT_TOOLS} --sysroot=${PORTENT_TOOLS}/x86_64-conda-linux-gnu/sysroot -w -D_GLIBCXX_ASSERTIONS")
  set(CMAKE_EXE_LINKER_FLAGS_INIT "--ld-path=${PORTENT_TOOLS}/bin/mold -L${PORTENT_TOOLS}/lib -Wl,--as-needed")
endif()
set(CMAKE_SHARED_LINKER_FLAGS_INIT "${CMAKE_EXE_LINKER_FLAGS_INIT}")
