# The compilers, their flags, and the output directories.

set(minimum_version_GNU 16)
set(minimum_version_Clang 22)
if(NOT CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL "${minimum_version_${CMAKE_CXX_COMPILER_ID}}")
  message(FATAL_ERROR "Tessar needs GCC 16 or later, and ${CMAKE_CXX_COMPILER} is version "
    "${CMAKE_CXX_COMPILER_VERSION}. Set CXX to a newer compiler, or see docs/install.md.")
endif()

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/tessar)

# Parsing the standard library takes longer than most sources do, so they compile in batches.
option(CMAKE_UNITY_BUILD "Compile each library's sources in batches" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 16)
set(CMAKE_UNITY_BUILD_RELOCATABLE ON)

# Without the second, CMake pads the search path of a built program with empty entries, and the
# loader takes those for the current directory.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CCACHE})
endif()

set(cxx_flags -Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers -Wno-psabi
  -fno-math-errno -ffunction-sections)
# With these, cell ops give the same bits on every instruction set, and vectorize.
set(cell_op_flags -ffp-contract=off -fno-trapping-math)
# Kernels use std::array and std::bit_cast.
set(cuda_flags --expt-relaxed-constexpr -Xcompiler=-Wall,-Wextra)
if(TESSAR_WERROR)
  list(APPEND cxx_flags -Werror)
  list(APPEND cuda_flags --Werror=all-warnings -Xcompiler=-Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${cxx_flags}>"
                    "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_flags}>")
add_link_options(LINKER:--as-needed)

if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  # A sanitizer replaces functions of the shared C++ runtime, which may be in the compiler's own tree.
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.so
    OUTPUT_VARIABLE shared_runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
  file(REAL_PATH ${shared_runtime} shared_runtime)
  cmake_path(GET shared_runtime PARENT_PATH runtime_directory)
  add_link_options(LINKER:-rpath,${runtime_directory})
else()
  set(no_undefined_symbols LINKER:--no-undefined)
  include(cmake/cxx_runtime.cmake)
endif()

if(TESSAR_CUDA)
  find_program(CMAKE_CUDA_COMPILER nvcc HINTS ENV CUDACXX PATHS /usr/local/cuda/bin)
endif()
if(TESSAR_CUDA AND CMAKE_CUDA_COMPILER)
  # nvcc does not accept GCC 16 as its host compiler.
  if(NOT DEFINED ENV{CUDAHOSTCXX})
    find_program(CMAKE_CUDA_HOST_COMPILER NAMES g++-14 g++-13 g++-12 g++-15 REQUIRED
      DOC "nvcc's host compiler: GCC 15 or earlier")
  endif()
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES OFF)
  endif()
  if(CMAKE_CUDA_ARCHITECTURES STREQUAL OFF)
    # Generating PTX takes most of nvcc's time, so Ampere, Hopper and Blackwell share theirs. The
    # driver compiles the PTX for Turing and for later GPUs.
    add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:-gencode=arch=compute_75,code=compute_75>")
    foreach(code sm_80 sm_90 sm_100 sm_120 compute_80)
      add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:-gencode=arch=compute_80,code=${code}>")
    endforeach()
  endif()
  enable_language(CUDA)
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_EXTENSIONS OFF)
  # Else the host compiler's directory would supply its older libstdc++ to the module.
  list(FILTER CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES EXCLUDE REGEX "/gcc/")
  find_package(CUDAToolkit 12.8 REQUIRED)
else()
  set(TESSAR_CUDA OFF)
  message(NOTICE "Building without nvcc: Tessar will run on the CPU only.")
endif()
