# Finds the libraries, and names all that are missing at once.
set(missing "")

# conda's compiler goes with conda's libraries, whose headers CMake would look for last.
string(FIND ${CMAKE_CXX_COMPILER} "$ENV{CONDA_PREFIX}/" prefix_index)
if(DEFINED ENV{CONDA_PREFIX} AND prefix_index EQUAL 0)
  set(in_conda ON)
  list(APPEND CMAKE_PREFIX_PATH $ENV{CONDA_PREFIX})
endif()

# Each takes the Debian package that has the library, and then what CMake or pkg-config does.
macro(require_package debian name)
  find_package(${name} QUIET ${ARGN})
  if(NOT ${name}_FOUND)
    list(APPEND missing ${debian})
  endif()
endmacro()

macro(require_module debian name)
  if(PkgConfig_FOUND)
    pkg_check_modules(${name} QUIET IMPORTED_TARGET ${ARGN})
  endif()
  if(NOT ${name}_FOUND)
    list(APPEND missing ${debian})
  endif()
endmacro()

require_package(pkg-config PkgConfig)
require_package(libcereal-dev cereal)
require_package(libcli11-dev CLI11)
require_package(libfmt-dev fmt)
require_package(libgdal-dev GDAL)
require_package(libhdf5-dev HDF5 COMPONENTS C)
require_package(nlohmann-json3-dev nlohmann_json)
if(TESSAR_PLAIN_THREADS)
  add_library(TBB::tbb INTERFACE IMPORTED)
  target_include_directories(TBB::tbb INTERFACE ${PROJECT_BINARY_DIR}/plain)
  foreach(header blocked_range enumerable_thread_specific global_control parallel_for
                 parallel_pipeline parallel_sort task_arena)
    file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/plain/oneapi/tbb/${header}.h
      CONTENT "#include \"${PROJECT_SOURCE_DIR}/tests/support/plain_threads.hpp\"\n")
  endforeach()
else()
  require_package(libtbb-dev TBB)
endif()
require_package(zlib1g-dev ZLIB)
require_module(libcairo2-dev cairo cairo)
require_module(libfftw3-dev fftw fftw3f fftw3)
require_module(libgeos-dev geos geos>=3.11)
require_module(libhwy-dev highway libhwy)
require_module(libisal-dev isal libisal)
require_module(libopenblas-dev openblas openblas)
require_module(libpugixml-dev pugixml pugixml)
require_module(libsleef-dev sleef sleef)
require_module(libsqlite3-dev sqlite sqlite3)
require_module(libtiff-dev tiff libtiff-4>=4.5)
require_module(libxxhash-dev xxhash libxxhash)
require_module(libzip-dev zip libzip)
require_module(libzstd-dev zstd libzstd)
if(TESSAR_TESTS)
  require_package(libboost-context-dev Boost CONFIG COMPONENTS context)
  require_package(libgtest-dev GTest)
endif()

# conda-forge's matio.pc asks for an hdf5.pc that it does not have.
find_path(MATIO_INCLUDE_DIR matio.h)
find_library(MATIO_LIBRARY matio)
if(NOT MATIO_INCLUDE_DIR OR NOT MATIO_LIBRARY)
  list(APPEND missing libmatio-dev)
endif()
add_library(matio::matio UNKNOWN IMPORTED)
set_target_properties(matio::matio PROPERTIES
  IMPORTED_LOCATION ${MATIO_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${MATIO_INCLUDE_DIR})

# Debian's cpp-httplib is a library with a .pc file; conda-forge's is a header with a CMake package.
find_package(httplib QUIET)
if(NOT httplib_FOUND)
  require_module(libcpp-httplib-dev http GLOBAL cpp-httplib)
endif()

if(SKBUILD)
  require_package(python3-dev Python 3.11 COMPONENTS Interpreter Development.Module)
elseif(TESSAR_PYTHON)
  find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module)
endif()

if(missing)
  list(JOIN missing " " missing)
  message(FATAL_ERROR "Some libraries are missing. On Debian or Ubuntu, run:\n"
    "  sudo apt-get install ${missing}\n"
    "Elsewhere, build in the environment that this makes:\n"
    "  conda env create -f environment.yml")
endif()

# core/simd_dispatch.hpp selects among these targets. The OMP solver stores vectors in arrays, which
# rules out the targets whose vector size is known only at run time.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  target_compile_definitions(PkgConfig::highway INTERFACE
    HWY_BROKEN_EMU128=1 "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_SSE4|HWY_SCALAR))")
else()
  target_compile_definitions(PkgConfig::highway INTERFACE HWY_COMPILE_ONLY_STATIC
    "HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")
endif()

if(http_FOUND)
  add_library(httplib::httplib ALIAS PkgConfig::http)
endif()

pkg_check_modules(mpi QUIET IMPORTED_TARGET ompi-c>=4.1)
if(NOT mpi_FOUND)
  message(NOTICE "Building without Open MPI (libopenmpi-dev): a job will run on one machine only.")
endif()

find_path(LEAFLET_DIR leaflet.js PATHS /usr/share/javascript/leaflet DOC "The directory of leaflet.js and leaflet.css")
if(NOT LEAFLET_DIR)
  message(NOTICE "Building without Leaflet (libjs-leaflet): raster-calc view will not work.")
endif()

if(Python_FOUND)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(nanobind CONFIG QUIET)
endif()
