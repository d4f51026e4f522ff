"""What test modules share: where things are, what this machine has, and a base class.

tests/run.py puts this package on the path and says which build to test through the environment.
"""

import ctypes
import functools
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples"
BUILD = Path(os.environ.get("SK_TEST_BUILD", ROOT / "build")).resolve()
TORCH = ROOT / "build/torch"  # if set-up found no current one; it goes first on a path
SKC = BUILD / "skc"
QUICK_CC = {"CC": ROOT / "scripts/quick-cc"}
SANITIZED_CC = {"CC": ROOT / "scripts/sanitized-cc"}
SIMULATOR = BUILD / "simulator"  # holds a libcuda.so.1 that interprets PTX
TIMEOUT_SECONDS = 300
NO_GPU = "needs an NVIDIA GPU"


def _counts_any(library, count):
    found = ctypes.c_uint(0)
    try:
        return count(ctypes.CDLL(library), ctypes.byref(found)) == 0 and found.value > 0
    except OSError:
        return False


@functools.cache
def backends():
    """The back ends to test. The drivers are asked directly, so that a broken libsk hides none."""
    if "SK_TEST_BACKENDS" in os.environ:
        return os.environ["SK_TEST_BACKENDS"].split()
    present = ["cpu"]
    if _counts_any("libOpenCL.so.1", lambda cl, n: cl.clGetPlatformIDs(0, None, n)):
        present.append("opencl")
    if _counts_any("libcuda.so.1", lambda cu, n: cu.cuInit(0) or cu.cuDeviceGetCount(n)):
        present.append("cuda")
    return present


def simulated_unless_present():
    """The environment in which the CUDA back end runs, with or without a GPU."""
    return {} if "cuda" in backends() else {"LD_LIBRARY_PATH": SIMULATOR}


def gpu_sanitizer():
    """The words that go before a CUDA program, where tests/run.py was given --compute-sanitizer."""
    tool = os.environ.get("SK_TEST_COMPUTE_SANITIZER")
    if not tool or "cuda" not in backends():
        return []
    return ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=99", "--log-file=/dev/stderr"]


@functools.cache
def find_tool(name):
    """A program's path or None. Also looks where LLVM, CUDA and scripts/setup.sh keep theirs."""
    llvm = sorted(Path("/usr/lib").glob("llvm-*"), reverse=True)
    folders = [
        *os.get_exec_path(),
        *(folder / "bin" for folder in llvm),
        "/usr/local/cuda/bin",
        *(ROOT / "build/tools").glob("lib/python*/site-packages/nvidia/cuda_nvcc/bin"),
    ]
    return shutil.which(name, path=os.pathsep.join(map(str, folders)))


def needs(*tools):
    """Skips a test where one of the programs is missing."""
    missing = [tool for tool in tools if not find_tool(tool)]
    return unittest.skipIf(missing, f"needs {', '.join(missing)}")


def needs_backend(name):
    return unittest.skipIf(name not in backends(), NO_GPU if name == "cuda" else f"needs {name}")


class Failure(AssertionError):
    """A command did not end as expected."""


def run(*command, status=0, env=None, timeout=TIMEOUT_SECONDS, **options):
    """Runs a command with `env` added, and requires the exit `status` unless that is None."""
    words = [str(word) for word in command]
    if "/" not in words[0] and not shutil.which(words[0]):
        words[0] = find_tool(words[0]) or words[0]
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    try:
        result = subprocess.run(
            words,
            env=os.environ | {key: str(value) for key, value in (env or {}).items()},
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            timeout=timeout,
            **options,
        )
    except subprocess.TimeoutExpired:
        raise Failure(f"{' '.join(words)}\nran for more than {timeout} s") from None
    if status is not None and result.returncode != status:
        raise Failure(
            f"{' '.join(words)}\nexit status {result.returncode}, not {status}\n"
            f"{result.stdout[-2000:]}{result.stderr[:4000]}"
        )
    return result


def build_fake_driver(backend, path):
    folder = ROOT / "tests/runtime"
    sources = [*folder.glob(f"fake_{backend}*.c"), folder / "fake_device.c"]
    options = ["-std=c11", "-D_GNU_SOURCE", "-g", f"-I{ROOT}", f"-I{ROOT}/runtime/include"]
    run("cc", *options, "-shared", "-fPIC", "-Wl,-Bsymbolic", *sources, "-o", path)


class TestCase(unittest.TestCase):
    """Gives each test an empty folder, `self.folder`, in which its commands run."""

    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(prefix="sk-test-"))
        self.addCleanup(shutil.rmtree, self.folder, ignore_errors=True)

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def command(self, *command, backend=None, env=None, **options):
        chosen = {"SK_BACKEND": backend} if backend else {}
        return run(*command, env=chosen | (env or {}), **{"cwd": self.folder, **options})

    def skc(self, *arguments, **options):
        return self.command(SKC, *arguments, **options)
