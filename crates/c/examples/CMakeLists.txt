cmake_minimum_required(VERSION 3.13)
project(collector C)

find_package(gc-tracer 0.2 REQUIRED)
find_package(Threads REQUIRED)

add_executable(collector collector.c)
target_link_libraries(collector gc-tracer::shared Threads::Threads)

add_executable(collector-static collector.c)
target_link_libraries(collector-static gc-tracer::static Threads::Threads)
