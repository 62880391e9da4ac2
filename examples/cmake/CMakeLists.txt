# SPDX-License-Identifier: GPL-2.0
# From a copy of this directory:
#
#   rkfd env -- sh -c 'cmake -B build && cmake --build build && ctest --test-dir build'

cmake_minimum_required(VERSION 3.29)
project(scale LANGUAGES HIP)

# The only line that knows of rkfd: ctest starts each test in a guest of its own.
set(CMAKE_TEST_LAUNCHER rkfd vm --timeout 10m --share ${CMAKE_SOURCE_DIR} --share ${CMAKE_BINARY_DIR} --)

add_executable(scale scale.hip)
target_compile_options(scale PRIVATE -Wall -Werror)

enable_testing()
add_test(NAME scale COMMAND scale)
