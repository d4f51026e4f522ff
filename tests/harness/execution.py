"""Builds a program under tests/execution in several ways and runs the builds in each place.

Every run must exit with 0 and print NAME.expected or, without that file, what the -O0 build prints
on the CPU. docs/testing.md lists the comment lines with which a program asks for more or less.
"""

import difflib
import itertools
import re
import shlex
import tempfile
from pathlib import Path

from harness import (
    NO_GPU,
    QUICK_CC,
    ROOT,
    SANITIZED_CC,
    SIMULATOR,
    SKC,
    Failure,
    backends,
    find_tool,
    gpu_sanitizer,
    run,
)
from harness.outcome import Skip, attempt

PLACES = ["cpu", "opencl", "cuda", "ptxas", "simulator", "oclgrind", "sanitized"]
# Optimising takes PoCL far longer than running.
QUICK_POCL = {"POCL_EXTRA_BUILD_FLAGS": "-cl-opt-disable"}
PLAIN, OPTIMISED = ("-O0",), ()
DIRECTIVE = re.compile(
    r"^(?://|/\*) *(FLAGS|VARIANT|SOURCES|BACKENDS|MEMORY|OCLGRIND|RUNS)\b:?(.*)", re.M
)


def is_program(path):
    return path.suffix in (".sk", ".br") and re.search(rb"\bmain\s*\(", path.read_bytes())


def available_gib():
    match = re.search(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())
    return int(match[1]) / 2**20


def require_tool(name):
    if not find_tool(name):
        raise Skip(f"needs {name}")
    return find_tool(name)


class Program:
    def __init__(self, path, folder, settings, env):
        self.path, self.folder, self.settings, self.env = path, folder, settings, env
        self.directives = {}
        for key, text in DIRECTIVE.findall(path.read_text(errors="replace")):
            self.directives.setdefault(key, []).append(tuple(shlex.split(text.split("*/")[0])))
        self.sources = [path, *(path.parent / name for name in self.words("SOURCES"))]
        self.flags = [f"-I{ROOT / 'tests/execution'}", *self.words("FLAGS")]
        self.variants = [PLAIN, OPTIMISED, *self.directives.get("VARIANT", [])]
        self.executables, self.outputs = {}, {}

    def words(self, key):
        return [word for line in self.directives.get(key, []) for word in line]

    def places(self):
        wanted = set(self.words("BACKENDS") or ["cpu", "opencl", "cuda"])
        wanted |= {"ptxas"} if "cuda" in wanted else set()
        wanted |= {"simulator"} if "cuda" in wanted and not self.words("MEMORY") else set()
        wanted |= {"oclgrind"} if "OCLGRIND" in self.directives else set()
        wanted |= {"sanitized"} if "cpu" in wanted and not self.words("MEMORY") else set()
        return [place for place in self.settings.places if place in wanted]

    def build(self, variant, skc=SKC, env=None):
        key = (variant, skc)
        if key not in self.executables:
            path = self.folder / f"program{len(self.executables)}"
            if variant == PLAIN and not self.words("MEMORY"):
                env = QUICK_CC
            run(skc, "build", *self.sources, *self.flags, *variant, "-o", path, env=env)
            self.executables[key] = path
        return self.executables[key]

    def execute(self, *command, backend, env=None, variant=None):
        lines = self.directives.get("RUNS", []) if variant == OPTIMISED else []
        wanted = [name for place, *names in lines if place == backend for name in names]
        env = self.env | QUICK_POCL | {"SK_BACKEND": backend} | (env or {})
        ran = run(*command, env=env | ({"SK_PROFILE": 1} if wanted else {}), cwd=self.folder)
        for name in wanted:
            if not re.search(rf"^sk_k\d*_\w*{name} ", ran.stderr, re.M):
                raise Failure(f"no kernel's name ends in {name}:\n{ran.stderr[-2000:]}")
        return ran.stdout

    def output(self, variant, backend):
        if (variant, backend) not in self.outputs:
            wrapper = gpu_sanitizer() if backend == "cuda" else []
            self.outputs[variant, backend] = self.execute(
                *wrapper, self.build(variant), backend=backend, variant=variant
            )
        return self.outputs[variant, backend]

    def expected(self):
        file = self.path.with_suffix(".expected")
        if file.exists():
            return file.read_text(encoding="utf-8", errors="surrogateescape")
        return self.output(PLAIN, (self.words("BACKENDS") or ["cpu"])[0])

    def compare(self, text, expected, variant):
        if text != expected:
            label = " ".join(variant) or "optimised"
            lines = difflib.unified_diff(
                expected.splitlines(), text.splitlines(), "expected", label, lineterm="", n=0
            )
            raise Failure("\n".join(itertools.islice(lines, 24)) or "the last newline differs")

    def test_backend(self, backend):
        if backend not in backends():
            raise Skip(NO_GPU if backend == "cuda" else f"needs {backend}")
        for gib in self.words("MEMORY"):
            if available_gib() < float(gib):
                raise Skip(f"needs {gib} GiB of memory")
        # PoCL is slow to compile, and small streams run the plain schedule in any build.
        is_simulated = backend == "opencl" and "cuda" not in backends()
        skips_plain = is_simulated and self.path.parent.name != "language"
        for variant in self.variants[skips_plain:]:
            try:
                text = self.output(variant, backend)
            except Failure as failure:
                raise Failure(f"built with [{' '.join(variant)}]: {failure}") from None
            self.compare(text, self.expected(), variant)

    def test_ptxas(self):
        ptxas, ptx = require_tool("ptxas"), self.folder / "program.ptx"
        sources = [source for source in self.sources if source.suffix in (".sk", ".br")]
        seen = set()
        for variant, source in itertools.product(self.variants, sources):
            text = run(SKC, source, *self.flags, *variant, "--emit=ptx").stdout
            if text not in seen:
                seen.add(text)
                ptx.write_text(text)
                run(ptxas, "-O0", "-arch=sm_90", ptx, "-o", self.folder / "program.cubin")

    def test_simulator(self):
        env = {"LD_LIBRARY_PATH": SIMULATOR, "SK_EXACT_MEMORY": 1}
        for variant in self.variants[1:]:
            text = self.execute(self.build(variant), backend="cuda", env=env, variant=variant)
            self.compare(text, self.expected(), variant)

    def test_oclgrind(self):
        """Oclgrind is slow, so SK_TEST_SMALL asks the program for its smaller cases only."""
        oclgrind, log = require_tool("oclgrind"), self.folder / "oclgrind.log"
        small, options = {"SK_TEST_SMALL": "1"}, self.words("OCLGRIND")
        expected = self.execute(self.build(PLAIN), backend="cpu", env=small)
        for variant in self.variants[1:]:
            command = [oclgrind, "--data-races", "--num-threads", "1", "--max-errors", "3"]
            command += ["--log", log, *options, self.build(variant)]
            text = self.execute(*command, backend="opencl", env=small)
            if log.exists() and log.read_text().strip():  # it exits with 0 whatever it finds
                raise Failure(f"built with [{' '.join(variant)}]:{log.read_text()[:3000]}")
            self.compare(text, expected, variant)

    def test_sanitized(self):
        build, variant = self.settings.sanitized, self.variants[-1]
        executable = self.build(variant, build / "skc", SANITIZED_CC)
        self.compare(self.execute(executable, backend="cpu"), self.expected(), variant)

    def test(self, place):
        if place in ("cpu", "opencl", "cuda"):
            self.test_backend(place)
        else:
            getattr(self, f"test_{place}")()


def run_program(path, settings, env):
    with tempfile.TemporaryDirectory(prefix="sk-test-") as folder:
        program = Program(path, Path(folder), settings, env)
        name = path.relative_to(ROOT)
        return [attempt(f"{name} [{place}]", program.test, place) for place in program.places()]
