# The back end itself is plain C++, which the tests also link to the emulator.
set(driver_sources module.cpp runtime/hardware_runtime.cpp runtime/math_libraries.cpp)
tessar_add_library(. RECURSE EXCLUDE ${driver_sources} runtime/nvrtc.cpp USES compute)

# NVRTC compiles these headers, which are embedded as text.
set(filter_headers layout cells strips tiles passes ranks multilook nearest)
list(TRANSFORM filter_headers REPLACE "(.+)" "focal/device/\\1_inl")
foreach(header cell/launch cell/ops_inl focal/sorting_network focal/reductions_inl focal/order_statistics_inl
               ${filter_headers} statistics/formulas statistics/device_state statistics/device_passes_inl
               focal/distance_inl series/parameters series/windows_inl series/summaries_inl)
  set(path ${PROJECT_SOURCE_DIR}/kernels/${header}.hpp)
  cmake_path(GET path STEM name)
  file(READ ${path} ${name})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
endforeach()
foreach(group cell filter series statistics)
  configure_file(raster/${group}_headers.hpp.in generated/${group}_headers.hpp @ONLY)
endforeach()
target_include_directories(tessar_cuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

if(TESSAR_CUDA)
  file(GLOB_RECURSE device_sources CONFIGURE_DEPENDS *.cu)
  add_library(tessar_device_code OBJECT ${device_sources})
  set_target_properties(tessar_device_code PROPERTIES UNITY_BUILD OFF)
  # nvcc takes C++20, so it sees no header of host/.
  target_include_directories(tessar_device_code PRIVATE
    ${PROJECT_BINARY_DIR}/include/tessar_kernels ${PROJECT_BINARY_DIR}/include/tessar_cuda)

  add_library(tessar_nvrtc STATIC runtime/nvrtc.cpp)
  target_link_libraries(tessar_nvrtc PUBLIC tessar_cuda PRIVATE CUDA::toolkit PkgConfig::xxhash)

  tessar_add_module(cuda SOURCES ${driver_sources}
    PRIVATE tessar_nvrtc tessar_device_code CUDA::cudart_static)
  # The search path of cuFFT, cuBLAS and NVRTC. In a wheel, NVIDIA's own wheels come first.
  set(library_directories ${CUDAToolkit_LIBRARY_DIR})
  if(SKBUILD)
    set(wheels cu${CUDAToolkit_VERSION_MAJOR} cublas cufft cuda_nvrtc)
    list(TRANSFORM wheels REPLACE "(.+)" "$ORIGIN/../../../nvidia/\\1/lib")
    list(PREPEND library_directories ${wheels})
  endif()
  set_target_properties(tessar_cuda_module PROPERTIES INSTALL_RPATH "${library_directories}")
endif()
