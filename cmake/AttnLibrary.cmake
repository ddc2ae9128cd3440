# Helpers for targets that are built on MLIR.

find_package(MLIR REQUIRED CONFIG)
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "attnc needs MLIR 22, but ${MLIR_DIR} holds ${LLVM_PACKAGE_VERSION}")
endif()
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

set(Attn_INCLUDE_DIR ${PROJECT_SOURCE_DIR}/include CACHE INTERNAL "As the package sets it")

option(ATTN_SHARED_MLIR "Link libMLIR.so, and not MLIR's static libraries" ${LLVM_LINK_LLVM_DYLIB})
option(ATTN_STATIC_LLVM "Link LLVM's static libraries, although MLIR's ask for libLLVM.so" OFF)
if(ATTN_STATIC_LLVM AND TARGET LLVM)
  llvm_map_components_to_libnames(components ${LLVM_TARGETS_TO_BUILD}
    AsmParser BitReader BitWriter DTLTO FrontendOpenMP IRReader Linker LTO Option OrcJIT Passes SupportLSP)
  get_target_property(support LLVMSupport LOCATION)
  get_target_property(configuration LLVM IMPORTED_CONFIGURATIONS)
  set_target_properties(LLVM PROPERTIES
    IMPORTED_LOCATION_${configuration} ${support} INTERFACE_LINK_LIBRARIES "${components}")
endif()

add_library(AttnMlir INTERFACE)
set_target_properties(AttnMlir PROPERTIES EXPORT_NAME Mlir)
target_compile_features(AttnMlir INTERFACE cxx_std_20)
target_include_directories(AttnMlir INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
target_include_directories(AttnMlir SYSTEM INTERFACE
  "$<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include;${MLIR_INCLUDE_DIRS};${LLVM_INCLUDE_DIRS}>")
if(NOT LLVM_ENABLE_RTTI)
  target_compile_options(AttnMlir INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-fno-rtti>)
endif()
if(ATTN_SHARED_MLIR)
  target_link_libraries(AttnMlir INTERFACE MLIR LLVM)
else()
  # These depend on all dialects and passes. The linker takes what is used.
  target_link_libraries(AttnMlir INTERFACE MLIRRegisterAllPasses MLIRRegisterAllDialects
    MLIRRegisterAllExtensions MLIRToLLVMIRTranslationRegistration MLIROptLib MLIRLspServerLib)
endif()

# A precompiled header is only accepted under the flags that it was built with,
# so executables and libraries alike get exactly these.
function(attn_set_mlir_flags target)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE OFF DEFINE_SYMBOL "")
  target_compile_options(${target} PRIVATE -fPIC -fno-exceptions
    $<$<CONFIG:Release>:-O1>
    "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
  target_link_libraries(${target} PUBLIC AttnMlir)
endfunction()

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Precompiled.cpp CONTENT "")
add_library(AttnPrecompiled OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
attn_set_mlir_flags(AttnPrecompiled)
target_precompile_headers(AttnPrecompiled PRIVATE ${PROJECT_SOURCE_DIR}/lib/Precompiled.h)

add_custom_target(AttnGeneratedHeaders)

function(attn_use_mlir target)
  attn_set_mlir_flags(${target})
  target_precompile_headers(${target} REUSE_FROM AttnPrecompiled)
  add_dependencies(${target} AttnGeneratedHeaders)
endfunction()

# attn_add_library(AttnNAME SOURCE... [LINK LIBRARY...]), which users link as Attn::NAME.
function(attn_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" LINK)
  add_library(${name} STATIC ${arg_UNPARSED_ARGUMENTS})
  attn_use_mlir(${name})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/lib)
  target_link_libraries(${name} PUBLIC ${arg_LINK})
  string(REGEX REPLACE ^Attn "" short_name ${name})
  add_library(Attn::${short_name} ALIAS ${name})
  set_target_properties(${name} PROPERTIES EXPORT_NAME ${short_name})
  set_property(GLOBAL APPEND PROPERTY ATTN_LIBRARIES ${name})
endfunction()

# attn_tablegen(FILE.td OUTPUT "FLAGS" [OUTPUT "FLAGS"]...), with paths below include/.
function(attn_tablegen source)
  set(LLVM_TARGET_DEFINITIONS ${source})
  cmake_path(GET source PARENT_PATH folder)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  while(ARGN)
    list(POP_FRONT ARGN output flags)
    separate_arguments(flags)
    mlir_tablegen(${folder}/${output} ${flags}
      EXTRA_INCLUDES ${PROJECT_SOURCE_DIR}/include ${MLIR_INCLUDE_DIRS})
  endwhile()
  string(MAKE_C_IDENTIFIER ${source} target)
  add_custom_target(${target} DEPENDS ${TABLEGEN_OUTPUT})
  add_dependencies(AttnGeneratedHeaders ${target})
endfunction()
