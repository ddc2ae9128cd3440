# The native files of the wheel. pyproject.toml points scikit-build-core here.

cmake_minimum_required(VERSION 3.25)
project(AttnWheel LANGUAGES NONE)

set(ATTN_PREBUILT "" CACHE PATH "A finished build to pack, instead of building")

# A build from source makes these, and the wheel holds them.
set(tools attn-compile attn-gpu-sim attn-opt attn-run)
set(bindings attn_torch attn_xla)

if(ATTN_PREBUILT)
  load_cache(${ATTN_PREBUILT} READ_WITH_PREFIX ""
    ATTN_PTXAS ATTN_LIBDEVICE MLIR_DIR)
  set(built ${ATTN_PREBUILT})
else()
  include(Prerequisites.cmake)
  enable_language(C CXX)
  # The build requirements of pyproject.toml hold NVIDIA's files and XLA's headers.
  foreach(site_packages IN LISTS CMAKE_PREFIX_PATH)
    file(GLOB packages ${site_packages}/nvidia/* ${site_packages}/jaxlib)
    list(APPEND CMAKE_PREFIX_PATH ${packages})
  endforeach()
  set(built ${PROJECT_BINARY_DIR}/attn)
  add_subdirectory(.. ${built} EXCLUDE_FROM_ALL)
  add_custom_target(AttnWheel ALL)
  add_dependencies(AttnWheel ${tools} ${bindings})
endif()

find_program(patchelf patchelf NO_CACHE)
if(NOT patchelf)
  message(FATAL_ERROR "Packing attnc needs patchelf, which Debian and conda-forge have under that name.")
endif()
list(JOIN tools " " tool_words)
list(JOIN bindings " " binding_words)
get_filename_component(llvm_libraries ${MLIR_DIR}/../.. ABSOLUTE)
install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND
  [[${Python_EXECUTABLE}]] -B [[${PROJECT_SOURCE_DIR}/bundle.py]] \"--package=\${CMAKE_INSTALL_PREFIX}/attnc\"
  [[--build=${built}]] [[--llvm=${llvm_libraries}]] [[--ptxas=${ATTN_PTXAS}]] [[--libdevice=${ATTN_LIBDEVICE}]]
  --tools ${tool_words} --bindings ${binding_words})" COMPONENT wheel)
