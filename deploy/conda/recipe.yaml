# rattler-build build --recipe deploy/conda
context:
  version: 0.1.0

package:
  name: portent
  version: ${{ version }}

source:
  path: ../..

build:
  skip: not (linux and x86_64)
  script:
    - cmake -B out -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE=-DNDEBUG -DBUILD_TESTING=OFF ${CMAKE_ARGS}
    - cmake --build out
    - cmake --install out --prefix "${PREFIX}" --strip

requirements:
  build:
    - gxx_linux-64 16.*
    - sysroot_linux-64 2.28.*
    - cmake >=4.4
    - ninja
  host:
    - onnxruntime-cpp ==1.24.2 *cpu
    - llama.cpp ==9222 cpu*
    - libhwy ==1.4.0
    - libboost-devel ==1.91.0
    - simdjson ==4.6.11
    - simdutf ==8.2.0
    - fmt ==12.1.0
    - spdlog ==1.17.0
    - cli11 ==2.7.2
    - nlohmann_json ==3.12.0
    - libprotobuf ==7.35.1
    - libcurl ==8.23.0
    - openssl ==3.6.5
    - tomlplusplus ==3.3.0
    - libutf8proc ==2.11.3
    - pcre2 ==10.47
    - indicators ==2.3
    - libgrpc ==1.83.1
    - libsqlite ==3.54.1
    - zlib ==1.3.2
    - zlib-ng ==2.3.3
    - prometheus-cpp ==1.3.0
    - libjpeg-turbo ==3.2.0
    - libpng ==1.6.59
    - libwebp-base ==1.6.0
  run:
    # Its interface changes from build to build.
    - llama.cpp ==9222 cpu*

tests:
  - script:
      - echo '[5.1, 3.5, 1.4, 0.2]' | portent predict "${PREFIX}/share/portent/iris.onnx" | grep setosa

about:
  summary: Serves ONNX models as predictions and GGUF language models as streaming sessions
