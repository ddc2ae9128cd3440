# A compiler of its own, on top of attnc. See docs/embedding.md.

cmake_minimum_required(VERSION 3.25)
project(Toy LANGUAGES C CXX)

set(ATTN_CHECKOUT "" CACHE PATH "Build attnc's dialect from here, and do not look for a package")
if(ATTN_CHECKOUT)
  set(ATTN_DIALECT_ONLY ON)
  add_subdirectory(${ATTN_CHECKOUT} attn EXCLUDE_FROM_ALL)
else()
  find_package(Attn REQUIRED)
  add_executable(from-c from-c.c)
  target_link_libraries(from-c PRIVATE Attn::CompileCAPI)
  target_compile_definitions(from-c PRIVATE RUNTIME="$<TARGET_FILE:Attn::Runtime>")
endif()

find_package(MLIR REQUIRED CONFIG)
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

set(LLVM_TARGET_DEFINITIONS Toy.td)
set(includes EXTRA_INCLUDES ${Attn_INCLUDE_DIR} ${MLIR_INCLUDE_DIRS})
mlir_tablegen(ToyDialect.h.inc -gen-dialect-decls ${includes})
mlir_tablegen(ToyDialect.cpp.inc -gen-dialect-defs ${includes})
mlir_tablegen(ToyOps.h.inc -gen-op-decls ${includes})
mlir_tablegen(ToyOps.cpp.inc -gen-op-defs ${includes})

add_executable(toy-opt toy-opt.cpp LowerRing.cpp ${TABLEGEN_OUTPUT})
target_include_directories(toy-opt SYSTEM PRIVATE ${PROJECT_BINARY_DIR})
target_link_libraries(toy-opt PRIVATE Attn::Transforms)
