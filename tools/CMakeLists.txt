find_path(CLANG_INCLUDE_DIR clang/AST/ASTConsumer.h PATHS /usr/lib/llvm-22/include NO_DEFAULT_PATH)
if(CLANG_INCLUDE_DIR)
  add_library(own_code_only MODULE EXCLUDE_FROM_ALL own_code_only.cpp)
  target_include_directories(own_code_only SYSTEM PRIVATE ${CLANG_INCLUDE_DIR})
  set_target_properties(own_code_only PROPERTIES
    CXX_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endif()
