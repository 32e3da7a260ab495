# After find_package(gc-tracer), link gc-tracer::shared or gc-tracer::static.
if(TARGET gc-tracer::shared)
  return()
endif()
get_filename_component(_gc_tracer_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
string(REPLACE " " ";" _gc_tracer_system_libraries "@SYSTEM_LIBRARIES@")

add_library(gc-tracer::shared SHARED IMPORTED)
set_target_properties(gc-tracer::shared PROPERTIES
  IMPORTED_LOCATION "${_gc_tracer_prefix}/lib/@SONAME@"
  IMPORTED_SONAME "@SONAME@"
  INTERFACE_INCLUDE_DIRECTORIES "${_gc_tracer_prefix}/include")

add_library(gc-tracer::static STATIC IMPORTED)
set_target_properties(gc-tracer::static PROPERTIES
  IMPORTED_LOCATION "${_gc_tracer_prefix}/lib/libgc_tracer_c.a"
  INTERFACE_INCLUDE_DIRECTORIES "${_gc_tracer_prefix}/include"
  INTERFACE_LINK_LIBRARIES "${_gc_tracer_system_libraries}")

unset(_gc_tracer_prefix)
unset(_gc_tracer_system_libraries)
