# The rules for cmake --install. Every path in the result is relative to its prefix.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/Attn)
file(RELATIVE_PATH libraries_from_tools ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})

# A search path that CMake rewrites when it installs has empty entries until then, and the loader
# takes those for the working directory. So one path serves both trees.
function(attn_set_search_path target)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "${ARGN}" BUILD_WITH_INSTALL_RPATH ON)
endfunction()

# All that is installed, and no tests.
add_custom_target(attn-package)

function(attn_install_tools)
  add_dependencies(attn-package ${ARGN})
  foreach(tool IN LISTS ARGN)
    attn_set_search_path(${tool} $ORIGIN/../lib $ORIGIN/${libraries_from_tools} ${LLVM_LIBRARY_DIR})
  endforeach()
  install(TARGETS ${ARGN} EXPORT AttnRuntime)
endfunction()

if(NOT ATTN_DIALECT_ONLY)
  set_target_properties(attn_runtime PROPERTIES EXPORT_NAME Runtime)
  install(TARGETS attn_runtime EXPORT AttnRuntime INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(DIRECTORY runtime/include/ TYPE INCLUDE)
  attn_install_tools(attn-run)
  if(TARGET attn-gpu-sim)
    attn_install_tools(attn-gpu-sim)
    foreach(stand_in AttnSimCuda AttnSimCublas AttnSimNccl)
      attn_set_search_path(${stand_in} $ORIGIN)
      # Where the tool looks for them, whatever the system calls its folder of libraries.
      install(TARGETS ${stand_in} LIBRARY DESTINATION lib/gpu-sim NAMELINK_SKIP)
    endforeach()
  endif()
  if(ATTN_BUILD_COMPILER)
    attn_install_tools(attn-compile attn-lsp-server attn-opt)
    attn_set_search_path(AttnPlugin ${LLVM_LIBRARY_DIR})
    add_dependencies(attn-package AttnPlugin)
    install(TARGETS AttnPlugin DESTINATION ${CMAKE_INSTALL_LIBDIR})
  endif()
  install(EXPORT AttnRuntime NAMESPACE Attn:: DESTINATION ${package_dir})
endif()

if(ATTN_BUILD_COMPILER)
  get_property(libraries GLOBAL PROPERTY ATTN_LIBRARIES)
  add_dependencies(attn-package ${libraries})
  install(TARGETS AttnMlir ${libraries} EXPORT AttnCompiler
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(DIRECTORY include/attn include/attn-c TYPE INCLUDE)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/include/attn TYPE INCLUDE FILES_MATCHING PATTERN *.h.inc)
  install(EXPORT AttnCompiler NAMESPACE Attn:: DESTINATION ${package_dir})
endif()

configure_package_config_file(cmake/AttnConfig.cmake.in package/AttnConfig.cmake
  INSTALL_DESTINATION ${package_dir} PATH_VARS CMAKE_INSTALL_INCLUDEDIR
  NO_SET_AND_CHECK_MACRO NO_CHECK_REQUIRED_COMPONENTS_MACRO)
write_basic_package_version_file(package/AttnConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package_dir})
