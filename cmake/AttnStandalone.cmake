# A second link of the compilers, for a machine without MLIR. See scripts/gpu-pack.sh.

# Sets `out` to the files of the static libraries among the targets. Linking the targets themselves
# would bring libMLIR.so and libLLVM.so.
function(attn_list_archives out)
  set(files)
  foreach(library IN LISTS ARGN)
    if(TARGET ${library})
      get_target_property(type ${library} TYPE)
      if(type STREQUAL STATIC_LIBRARY)
        list(APPEND files $<TARGET_FILE:${library}>)
      endif()
    endif()
  endforeach()
  set(${out} ${files} PARENT_SCOPE)
endfunction()

# attn_add_standalone(TOOL...) adds the target attn-standalone, which is built only on request and
# compiles nothing. It links the tools' objects into standalone/bin, and the parts of MLIR, LLVM and
# lld that they reach into one library. Static tools would each hold their own 170 MB of those.
function(attn_add_standalone)
  set(folder ${PROJECT_BINARY_DIR}/standalone)
  get_property(ours GLOBAL PROPERTY ATTN_LIBRARIES)
  list(FILTER ours EXCLUDE REGEX CAPI$)
  attn_list_archives(our_archives ${ours})
  find_package(LLD REQUIRED CONFIG)
  get_property(upstream GLOBAL PROPERTY MLIR_ALL_LIBS)
  list(APPEND upstream ${LLVM_AVAILABLE_LIBS} lldELF lldCommon)
  # Polly is a package of its own. Only lld's link-time optimisation calls it, which attnc never
  # asks for, so that one function stays undefined. scripts/gpu-pack.sh refuses any other.
  list(FILTER upstream EXCLUDE REGEX Polly)
  attn_list_archives(upstream_archives ${upstream})

  list(TRANSFORM ARGN REPLACE .+ "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
  set(script ${PROJECT_SOURCE_DIR}/scripts/gpu-exports.sh)
  set(exports ${CMAKE_CURRENT_BINARY_DIR}/exports.ld)
  add_custom_command(OUTPUT ${exports}
    COMMAND ${script} ${CMAKE_NM} ${exports} ${objects} ${our_archives}
    DEPENDS ${script} ${objects} ${our_archives}
    COMMAND_EXPAND_LISTS VERBATIM)
  set_source_files_properties(${exports} PROPERTIES EXTERNAL_OBJECT ON)

  add_library(AttnUpstream SHARED EXCLUDE_FROM_ALL ${exports})
  target_link_libraries(AttnUpstream PRIVATE "$<LINK_GROUP:RESCAN,${upstream_archives}>"
    $<TARGET_NAME_IF_EXISTS:ZLIB::ZLIB> $<TARGET_NAME_IF_EXISTS:zstd::libzstd_shared>)
  target_link_options(AttnUpstream PRIVATE
    LINKER:--gc-sections,--undefined-version,--strip-all,-z,lazy)
  set_target_properties(AttnUpstream PROPERTIES LINKER_LANGUAGE CXX
    LIBRARY_OUTPUT_DIRECTORY ${folder}/lib/compiler
    BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)

  add_custom_target(attn-standalone)
  foreach(tool IN LISTS ARGN)
    set(target ${tool}-standalone)
    add_executable(${target} EXCLUDE_FROM_ALL $<TARGET_OBJECTS:${tool}>)
    target_link_libraries(${target} PRIVATE "$<LINK_GROUP:RESCAN,${our_archives}>"
      AttnToolSupport AttnUpstream attn_runtime ${CMAKE_DL_LIBS})
    target_link_options(${target} PRIVATE LINKER:--gc-sections,--as-needed,--allow-shlib-undefined)
    set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX
      OUTPUT_NAME ${tool} RUNTIME_OUTPUT_DIRECTORY ${folder}/bin
      BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/../lib;$ORIGIN/../lib/compiler")
    add_dependencies(attn-standalone ${target})
  endforeach()
endfunction()
