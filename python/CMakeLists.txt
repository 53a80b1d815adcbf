tessar_add_library(. HEADERS_ONLY)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
set(libraries tessar_python tessar_options_raster tessar_options_sar)

nanobind_add_module(tessar_core_module NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
target_compile_options(nanobind-static PRIVATE -w)
set_target_properties(nanobind-static PROPERTIES EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD OFF)
target_link_libraries(tessar_core_module PRIVATE ${libraries})

# The package is importable from build/python.
set(package ${PROJECT_BINARY_DIR}/python/tessar)
set_target_properties(tessar_core_module PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB files CONFIGURE_DEPENDS tessar/*.py tessar/*.pyi tessar/py.typed)
foreach(path IN LISTS files)
  cmake_path(GET path FILENAME name)
  file(CREATE_LINK ${path} ${package}/${name} SYMBOLIC)
endforeach()
add_dependencies(programs tessar_core_module)

# The component `python` is the wheel's, and is installed only on request.
install(TARGETS tessar_core_module DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
if(SKBUILD)
  install(FILES _tessar_commands.py DESTINATION ${SKBUILD_PLATLIB_DIR} COMPONENT python)
endif()
if(NOT in_conda)
  find_path(PROJ_DATA_DIR proj.db PATHS ${CMAKE_PREFIX_PATH} ${CMAKE_SYSTEM_PREFIX_PATH} PATH_SUFFIXES share/proj REQUIRED)
  find_path(GDAL_DATA_DIR gdalvrt.xsd PATHS ${CMAKE_PREFIX_PATH} ${CMAKE_SYSTEM_PREFIX_PATH} PATH_SUFFIXES share/gdal REQUIRED)
  install(FILES ${PROJ_DATA_DIR}/proj.db ${PROJ_DATA_DIR}/proj.ini DESTINATION share/tessar/proj
    COMPONENT python EXCLUDE_FROM_ALL)
  install(DIRECTORY ${GDAL_DATA_DIR}/ DESTINATION share/tessar/gdal COMPONENT python EXCLUDE_FROM_ALL)
endif()

# For the bundle: one module for every Python from 3.12 on, whichever Python builds it.
set(TESSAR_ABI3_HEADERS "" CACHE PATH "The include directory of Python 3.12")
if(TESSAR_ABI3_HEADERS)
  add_library(tessar_abi3_runtime OBJECT EXCLUDE_FROM_ALL ${NB_DIR}/src/nb_combined.cpp)
  target_compile_options(tessar_abi3_runtime PRIVATE -w -fno-strict-aliasing)
  target_compile_definitions(tessar_abi3_runtime PUBLIC Py_LIMITED_API=0x030C0000)
  target_include_directories(tessar_abi3_runtime SYSTEM
    PUBLIC ${TESSAR_ABI3_HEADERS} ${NB_DIR}/include ${NB_DIR}/ext/robin_map/include)
  add_library(tessar_abi3_module MODULE EXCLUDE_FROM_ALL ${sources})
  target_link_libraries(tessar_abi3_module PRIVATE tessar_abi3_runtime ${libraries})
  set_target_properties(tessar_abi3_runtime tessar_abi3_module PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  set_target_properties(tessar_abi3_module PROPERTIES
    PREFIX "" OUTPUT_NAME _core.abi3 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/abi3)
endif()
