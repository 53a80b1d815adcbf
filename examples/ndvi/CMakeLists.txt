cmake_minimum_required(VERSION 4.4)
project(Ndvi LANGUAGES CXX)

find_package(Tessar 0.1 REQUIRED)
add_executable(ndvi ndvi.cpp)
target_link_libraries(ndvi PRIVATE Tessar::tessar)
