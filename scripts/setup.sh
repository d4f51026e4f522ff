#!/usr/bin/env bash
# setup.sh demo|test|lint|wheel|ci: finds what that job needs and this machine lacks. On Debian and Ubuntu
# it says so and installs it; elsewhere it lists it. Python tools go into build/tools.
set -eu
cd "$(dirname "$0")/.."
job=${1:?usage: setup.sh demo|test|lint|wheel|ci}
tools=build/tools
missing=() missing_tools=()

program() { command -v "$1"; }
header() { echo "#include <$1>" | cc -E -; }
finds() { "$1" -c "import importlib.util as u, sys; sys.exit(not u.find_spec('$2'))"; }
module() { finds python3 "$1" || finds /usr/bin/python3 "$1"; }
file() { compgen -G "$1"; }
either() { program "$1" || file "$2"; }

# need PACKAGE PROBE...
need() { "${@:2}" >/dev/null 2>&1 || missing+=("$1"); }

needs_to_build() {
    need build-essential header stdio.h
    # A source tarball carries the generated scanner and parser.
    need re2c either re2c 'build/generated/lexer/*.c'
    need bison either bison 'build/generated/parser/*.c'
    need pkg-config program pkg-config
    need libpng-dev header png.h
    need libjpeg-dev header jpeglib.h
    need libtiff-dev header tiffio.h
}

needs_to_test() {
    need LLVM-tools either FileCheck '/usr/lib/llvm-*/bin/FileCheck'
    need LLVM-tools either lit '/usr/lib/llvm-*/build/utils/lit/lit.py'
    need python3-numpy module numpy
    need python3-pil module PIL
    need python3-tifffile module tifffile
    need ffmpeg program ffmpeg
    need python3-venv module ensurepip
    need python3-dev file '/usr/include/python3*/Python.h'
    need libopenmpi-dev program mpicc
    need openmpi-bin program mpirun
    need opencl-headers header CL/cl.h
    need pocl-opencl-icd file '/etc/OpenCL/vendors/*.icd'
    need oclgrind program oclgrind
    need clang program clang
    need g++ program g++
    need cmake program cmake
    need gdb program gdb
    need qemu-user program qemu-aarch64
    need gcc-aarch64-linux-gnu program aarch64-linux-gnu-gcc
    need libc6-dev-arm64-cross file /usr/aarch64-linux-gnu/include/stdio.h
    need git program git
}

needs_for_a_wheel() {
    need python3-venv module ensurepip
    need python3-dev file '/usr/include/python3*/Python.h'
}

needs_to_lint() {
    need clang program clang
    need clang-format program clang-format
    need clang-tidy program clang-tidy
    need git program git
    need python3-venv module ensurepip
    need python3-dev file '/usr/include/python3*/Python.h'
}

install_missing() {
    [ ${#missing[@]} -gt 0 ] || return 0
    if ! command -v apt-get >/dev/null; then
        echo "Missing, by their Debian names: ${missing[*]}" >&2
        [ "$job" = test ] # tests that need them are skipped
        return
    fi
    local as_root=(env DEBIAN_FRONTEND=noninteractive) llvm
    [ "$(id -u)" = 0 ] || as_root=(sudo "${as_root[@]}")
    echo "Updating the package lists, to install: ${missing[*]}"
    "${as_root[@]}" apt-get update -qq
    llvm=$(apt-cache depends llvm | grep -oE -m1 'llvm-[0-9]+$')
    "${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]/LLVM/$llvm}"
}

# python_tool FILE_PATTERN REQUIREMENT
python_tool() { file "$tools/$1" >/dev/null || missing_tools+=("$2"); }

install_missing_tools() {
    [ ${#missing_tools[@]} -gt 0 ] || return 0
    echo "Installing from PyPI into $tools: ${missing_tools[*]}"
    [ -x $tools/bin/pip ] || python3 -m venv $tools
    $tools/bin/pip install --quiet --disable-pip-version-check "${missing_tools[@]}"
}

needs_to_build
case $job in test | ci) needs_to_test ;; esac
case $job in lint | ci) needs_to_lint ;; esac
case $job in wheel) needs_for_a_wheel ;; esac
# The demo needs only some of them, so on a machine that cannot install, the build has the last word.
install_missing || [ "$job" = demo ]

# The image library's reference. Debian's package would bring a desktop's worth of libraries.
if [[ $job = test || $job = ci ]] && [ ! -d build/opencv/cv2 ]; then
    echo "Installing opencv-python-headless from PyPI into build/opencv"
    python3 -m pip install --quiet --disable-pip-version-check --no-deps --target build/opencv \
        opencv-python-headless==4.10.0.84 || [ "$job" = test ]
fi

# Debian's PyTorch has neither torch.compile nor custom operators. PyPI's cannot be imported without
# its CUDA libraries, so it takes 5 GiB. Its Python is compiled only as it is imported.
install_torch() {
    local python=python3 pip=(python3 -m pip)
    if ! finds python3 numpy; then # as tests/run.py chooses
        python=/usr/bin/python3 pip+=(--python /usr/bin/python3)
    fi
    local has_one='import importlib.metadata as m, sys
sys.exit(tuple(map(int, m.version("torch").split(".")[:2])) < (2, 10))'
    PYTHONPATH=build/torch $python -c "$has_one" 2>/dev/null && return
    echo "Installing torch from PyPI into build/torch"
    "${pip[@]}" install --quiet --disable-pip-version-check --no-compile --no-cache-dir --upgrade \
        --target build/torch torch==2.16.0
}
case $job in test | ci) install_torch || [ "$job" = test ] ;; esac

case $job in lint | ci)
    python_tool bin/ruff ruff==0.17.8
    python_tool bin/mypy mypy==2.5.0
    ;;
esac
case $job in test | wheel | ci)
    python_tool bin/pyproject-build build
    python_tool bin/auditwheel auditwheel
    python_tool bin/patchelf patchelf
    python_tool bin/twine twine
    ;;
esac
case $job in test | ci) python_tool 'lib/python*/site-packages/pygls' pygls ;; esac
if [ "$job" = ci ] && ! either ptxas /usr/local/cuda/bin/ptxas >/dev/null; then
    python_tool 'lib/python*/site-packages/nvidia/cuda_nvcc/bin/ptxas' nvidia-cuda-nvcc-cu12
fi
install_missing_tools

# Tests install the package with no index.
if [[ $job = test || $job = ci ]] && ! file "$tools/wheels/setuptools-*" >/dev/null; then
    $tools/bin/pip download --quiet --dest $tools/wheels numpy pygls setuptools
fi
