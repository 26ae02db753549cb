cmake_minimum_required(VERSION 3.20...4.1)
project(structured_output LANGUAGES NONE)

include(CheckLanguage)
check_language(C)
check_language(CXX)
if(NOT CMAKE_C_COMPILER OR NOT CMAKE_CXX_COMPILER)
  message(FATAL_ERROR " structured-output needs a C++20 compiler: install g++ 11 or later, or clang++ 16 or later")
endif()
enable_language(C CXX)

set(SANITIZE "" CACHE STRING "The sanitizers to build with, such as address,undefined")
if(SANITIZE)
  add_compile_options(-fsanitize=${SANITIZE} -fno-sanitize-recover=undefined -fno-omit-frame-pointer -g1 -O1)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  if(SANITIZE MATCHES address)
    add_compile_definitions(MATCHER_ASAN)
  endif()
  add_link_options(-fsanitize=${SANITIZE})
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

# The core is compiled as one unit, so that the walk over the vocabulary can inline the step.
set(sources structured_output/matcher/cpp)
file(GLOB core CONFIGURE_DEPENDS ${sources}/*/*.cpp)
file(GLOB binding CONFIGURE_DEPENDS ${sources}/binding/*.cpp)
list(REMOVE_ITEM core ${binding})
add_library(core OBJECT ${core})
target_compile_features(core PUBLIC cxx_std_20)
target_include_directories(core PUBLIC ${sources})
set_target_properties(core PROPERTIES
  UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)

nanobind_add_module(_native NOMINSIZE ${binding})
target_link_libraries(_native PRIVATE core)
install(TARGETS _native LIBRARY DESTINATION structured_output/matcher)

Python_add_library(_cpu MODULE WITH_SOABI structured_output/kernels/_cpu.c)
install(TARGETS _cpu LIBRARY DESTINATION structured_output/kernels)
