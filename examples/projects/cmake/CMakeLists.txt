cmake_minimum_required(VERSION 3.20)
project(smoothing CXX)

find_package(sk 1.0 REQUIRED)

add_executable(smoothing main.cpp)
target_compile_features(smoothing PRIVATE cxx_std_14)
sk_add_kernels(smoothing filter.sk measure.sk)
