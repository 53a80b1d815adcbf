# Functions that define the libraries and the loadable modules.

# Makes `directory`, relative to the current one, a static library of all its .cpp files. Its headers
# are included by their path below host/, such as "sar/omp/omp_stage.hpp", and the target is named
# after that path: tessar_sar_omp. Each library has its own include root, so the header of a library
# that is not linked is not found.
#
#   RECURSE  Includes the subdirectories.
#   HEADERS_ONLY  Defines only the include root.
#   EXCLUDE  Sources that belong to a program or a module.
#   USES     The project's libraries that it depends on, by their path.
#   PUBLIC, PRIVATE  Other libraries.
function(tessar_add_library directory)
  cmake_parse_arguments(PARSE_ARGV 1 arg "RECURSE;HEADERS_ONLY" "" "EXCLUDE;USES;PUBLIC;PRIVATE")
  file(REAL_PATH ${directory} directory)
  file(REAL_PATH ${PROJECT_SOURCE_DIR} project_directory)
  file(RELATIVE_PATH path ${project_directory} ${directory})
  string(REGEX REPLACE "^host/" "" path ${path})
  string(REPLACE / _ target tessar_${path})

  set(include_root ${PROJECT_BINARY_DIR}/include/${target})
  cmake_path(GET path PARENT_PATH parent)
  file(MAKE_DIRECTORY ${include_root}/${parent})
  file(CREATE_LINK ${directory} ${include_root}/${path} SYMBOLIC)

  set(glob_mode GLOB)
  if(arg_RECURSE)
    set(glob_mode GLOB_RECURSE)
  endif()
  file(${glob_mode} sources CONFIGURE_DEPENDS ${directory}/*.cpp)
  list(TRANSFORM arg_EXCLUDE PREPEND ${directory}/)
  list(REMOVE_ITEM sources ${arg_EXCLUDE})
  list(TRANSFORM arg_USES REPLACE / _)
  list(TRANSFORM arg_USES PREPEND tessar_)
  if(arg_HEADERS_ONLY)
    add_library(${target} INTERFACE)
    target_include_directories(${target} INTERFACE ${include_root})
    target_link_libraries(${target} INTERFACE ${arg_USES})
    return()
  endif()
  add_library(${target} STATIC ${sources})
  target_include_directories(${target} PUBLIC ${include_root})
  target_link_libraries(${target} PUBLIC ${arg_USES} ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})

  # Highway includes a source again for each instruction set, which a unity build does not allow.
  foreach(source IN LISTS sources)
    file(STRINGS ${source} is_per_target REGEX "hwy/foreach_target" LIMIT_COUNT 1)
    if(is_per_target)
      set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
    endif()
  endforeach()
endfunction()

# Defines tessar_NAME_module, which is loaded at run time as lib/tessar/NAME.so.
function(tessar_add_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;PRIVATE")
  set(target tessar_${name}_module)
  add_library(${target} MODULE ${arg_SOURCES})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} PREFIX "")
  target_link_libraries(${target} PRIVATE ${arg_PRIVATE})
  target_link_options(${target} PRIVATE ${no_undefined_symbols})
  add_dependencies(commands ${target})
  install(TARGETS ${target} DESTINATION lib/tessar COMPONENT commands)
endfunction()
