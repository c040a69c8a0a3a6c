cmake_minimum_required(VERSION 3.20)
project(redetail LANGUAGES NONE)

option(REDETAIL_SANITIZE "Build the kernels with AddressSanitizer and UBSan" OFF)

# The kernels are optional: where they cannot be built, the package uses the PyTorch engine.
include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  message(WARNING "No C++ compiler: installing without the native engine")
  return()
endif()
enable_language(CXX)
set(CMAKE_CXX_STANDARD 17)

include(CheckCXXSourceCompiles)
check_cxx_source_compiles("
  using Vec = float __attribute__((vector_size(16)));
  int main() { Vec v{}; return __builtin_shufflevector(v, v, 3, 2, 1, 0)[0]; }" HAS_VECTOR_TYPES)
find_package(Python COMPONENTS Interpreter Development.Module)
if(NOT HAS_VECTOR_TYPES OR NOT Python_FOUND)
  message(WARNING "The native engine needs GCC 12 or Clang, and Python's headers: installing without it")
  return()
endif()

find_package(nanobind CONFIG REQUIRED)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_NAME STREQUAL "Linux")
  find_package(OpenMP)  # libgomp, the same runtime as torch's
endif()

# One module for each instruction set, so that the linker cannot mix their inline functions.
function(add_kernels name)
  nanobind_add_module(${name} NOMINSIZE native/module.cpp)
  target_compile_definitions(${name} PRIVATE MODULE_NAME=${name})
  target_compile_options(${name} PRIVATE -O3 -ffp-contract=fast -fno-math-errno -Wall -Wextra ${ARGN})
  if(OpenMP_CXX_FOUND)
    target_link_libraries(${name} PRIVATE OpenMP::OpenMP_CXX)
  endif()
  if(REDETAIL_SANITIZE)
    target_compile_options(${name} PRIVATE -O1 -fsanitize=address,undefined -fno-sanitize-recover=all)
    target_link_options(${name} PRIVATE -fsanitize=address,undefined)
  endif()
  install(TARGETS ${name} LIBRARY DESTINATION redetail/backends/native)
endfunction()

add_kernels(_portable)
check_cxx_source_compiles("
  #ifndef __x86_64__
  #error
  #endif
  int main() {}" TARGETS_X86_64)
if(TARGETS_X86_64)
  add_kernels(_avx2 -mavx2 -mfma)
  # Its bf16 and VNNI instructions run only when asked for, so it also serves processors without them.
  add_kernels(_avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512bf16 -mavx512vnni -mfma)
endif()
