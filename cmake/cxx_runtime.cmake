# Links the C++ runtime so that the programs run where libstdc++ is older than GCC 16's, and so that
# the Python module works whichever libstdc++ the process has loaded first.
#
# Each binary gets a private, static copy of the parts of libstdc++ that it uses. One part is left
# out: the thread's record of the exceptions in flight. That comes from the machine's shared
# libstdc++, of any version, so that all copies agree on it when an exception crosses between
# modules or into a user's program.

execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.a
  OUTPUT_VARIABLE compiler_runtime OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
if(NOT IS_ABSOLUTE ${compiler_runtime})
  message(FATAL_ERROR "${CMAKE_CXX_COMPILER} has no libstdc++.a. Install its static C++ library.")
endif()

set(private_runtime ${PROJECT_BINARY_DIR}/CMakeFiles/libprivate_stdc++.a)
if(${compiler_runtime} IS_NEWER_THAN ${private_runtime})
  execute_process(COMMAND ${CMAKE_STRIP} --strip-debug -o ${private_runtime} ${compiler_runtime}
    COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND ${CMAKE_AR} ds ${private_runtime} eh_globals.o COMMAND_ERROR_IS_FATAL ANY)
endif()

# These come last on the command line, just before the -lstdc++ that the compiler adds.
string(APPEND CMAKE_CXX_STANDARD_LIBRARIES " \"${private_runtime}\"")
add_link_options(LINKER:--exclude-libs,libprivate_stdc++.a LINKER:--gc-sections)
