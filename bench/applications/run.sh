#!/bin/sh
# Builds and runs the application benchmarks, or the named ones, and prints Markdown tables.
set -eu
cd "$(dirname "$0")/../.."
build=${BUILD:-build}
export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${CUDA_HOME:-/usr/local/cuda}/lib64"

[ $# -gt 0 ] || set -- encoder fourier algebra
mkdir -p "$build/bench"
for name in "$@"; do
    case $name in
    encoder) library=jpeg ;;
    *) library=dl ;;
    esac
    "$build/skc" build "bench/applications/$name.sk" "-l$library" -o "$build/bench/$name"
    "$build/bench/$name"
    echo
done
