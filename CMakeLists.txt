cmake_minimum_required(VERSION 3.20...4.0)
project(uvdro LANGUAGES CXX)

option(UVDRO_OPENMP "Use OpenMP where the compiler has it" ON)
option(UVDRO_WERROR "Treat compiler warnings as errors" OFF)
option(UVDRO_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)  # we use none, and Clang's scanner is often not installed
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

include_directories(cpp)
if(MSVC)
  add_compile_options(/W3 $<$<BOOL:${UVDRO_WERROR}>:/WX>)
else()
  # Without errno and trap semantics, sqrt and selects vectorise. No result changes.
  add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -fno-math-errno -fno-trapping-math
                      -fopenmp-simd $<$<BOOL:${UVDRO_WERROR}>:-Werror>)
endif()
if(UVDRO_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -O1 -g1
                      -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
  # Optimising the instrumented pybind11 templates would take minutes.
  set_source_files_properties(cpp/bindings.cpp cpp/search/bindings.cpp
                              PROPERTIES COMPILE_OPTIONS -O0)
endif()

pybind11_add_module(_core NO_EXTRAS
  cpp/bindings.cpp
  cpp/distances.cpp
  cpp/objective.cpp
  cpp/pairwise.cpp
  cpp/tiles.cpp
  cpp/search/bindings.cpp
  cpp/search/conditions.cpp
  cpp/simd/dispatch.cpp
  cpp/solver/active_set.cpp
  cpp/solver/arcs.cpp
  cpp/solver/coarse.cpp
  cpp/solver/forest.cpp
  cpp/solver/levels.cpp
  cpp/solver/pool.cpp
  cpp/solver/pricing.cpp
  cpp/solver/projector.cpp
  cpp/solver/relaxation.cpp
  cpp/solver/screen.cpp)

# One kernel source, compiled once for each instruction set.
function(add_kernels name)
  add_library(kernels_${name} OBJECT cpp/simd/kernels.cpp)
  target_compile_definitions(kernels_${name} PRIVATE UVDRO_TARGET=${name})
  target_compile_options(kernels_${name} PRIVATE ${ARGN})
  target_link_libraries(_core PRIVATE kernels_${name})
endfunction()

add_kernels(baseline)
include(CheckCXXSourceCompiles)
check_cxx_source_compiles([[
  #if !defined(__x86_64__) || defined(_MSC_VER)
  #error
  #endif
  int main() { return __builtin_cpu_supports("avx512vl"); }]] UVDRO_X86_DISPATCH)
if(UVDRO_X86_DISPATCH)
  add_kernels(avx2 -mavx2 -mfma)
  add_kernels(avx512 -mavx512f -mavx512dq -mavx512vl -mfma -mprefer-vector-width=512)
  target_compile_definitions(_core PRIVATE UVDRO_X86_DISPATCH)
endif()

if(UVDRO_OPENMP)
  find_package(OpenMP COMPONENTS CXX)
  if(OpenMP_CXX_FOUND)
    target_link_libraries(_core PRIVATE OpenMP::OpenMP_CXX)
  endif()
endif()

install(TARGETS _core LIBRARY DESTINATION uvdro)
