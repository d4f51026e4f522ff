"""libsk apart from the compiler: on real devices, and on fake drivers under sanitizers."""

import atexit
import functools
import json
import os
import shutil
import tempfile
import unittest
from pathlib import Path

import harness
from harness import BUILD, ROOT

HERE = Path(__file__).parent
WORK = Path(tempfile.mkdtemp(prefix="sk-runtime-"))
atexit.register(shutil.rmtree, WORK, ignore_errors=True)
CC = [os.environ.get("CC", "cc"), "-std=c11", "-D_GNU_SOURCE", "-O1", "-g", "-Wall", "-Werror"]
CC += ["-I", ROOT, "-I", ROOT / "runtime/include"]
LIBS = ["-lm", "-lpthread", "-ldl"]
ASAN = "address,undefined"
# Real drivers keep memory until exit, map it where ASan leaves a gap, and replace signal stacks.
ASAN_BESIDE_A_DRIVER = {"ASAN_OPTIONS": "detect_leaks=0:protect_shadow_gap=0:use_sigaltstack=0"}
FAKES = {"cuda": "libcuda.so.1", "opencl": "libOpenCL.so.1"}
GRAPH_TESTS = "cold warm memory constants refusals blocking branches threads switch".split()
GRAPH_TESTS += ["replays", "bounded", "beside"]
ALLOCATORS = ["malloc", "calloc", "aligned_alloc", "posix_memalign", "mmap", "pthread_create"]


def sanitizing(sanitizers):
    return [f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all"] if sanitizers else []


@functools.cache
def library(sanitizers):
    """The built library, or a sanitized one whose transfers take many chunks."""
    if not sanitizers:
        return [BUILD / "lib/libsk.a"]
    folder = WORK / sanitizers
    folder.mkdir()
    sources = sorted((ROOT / "runtime").glob("*.c"))
    harness.run(
        *CC, "-O0", *sanitizing(sanitizers), "-DCHUNK_SIZE=4096", "-c", *sources, cwd=folder
    )
    harness.run("ar", "rcs", "libsk.a", *sorted(folder.glob("*.o")), cwd=folder)
    return [folder / "libsk.a"]


@functools.cache
def workload():
    """An object file with no sanitizer, which would take several times as long to build."""
    harness.run(harness.SKC, HERE / "workload.sk", "--out-dir", WORK)
    harness.run(*CC, "-O0", "-g0", "-c", "workload.sk.c", cwd=WORK)
    return WORK / "workload.sk.o"


@functools.cache
def program(name, sanitizers=""):
    path = WORK / f"{name}-{sanitizers}"
    wraps = [f"-Wl,--wrap={function}" for function in ALLOCATORS if name == "faults"]
    entries = workload() if name == "generated" else HERE / "entries.c"
    sources = [HERE / f"{name}.c", entries, *library(sanitizers)]
    harness.run(*CC, *sanitizing(sanitizers), *sources, *wraps, *LIBS, "-o", path)
    return path


@functools.cache
def recursive():
    path, flags = WORK / "recursive", ["-O0", f"-I{ROOT}"]
    harness.run(harness.SKC, "build", HERE / "recursive.sk", *flags, "-o", path)
    return path


@functools.cache
def fake_drivers():
    """The environment in which the fakes stand in for both drivers."""
    for backend, name in FAKES.items():
        harness.build_fake_driver(backend, WORK / name)
    return {"LD_LIBRARY_PATH": WORK}


class RealDevices(harness.TestCase):
    def test_api(self):
        for backend in harness.backends():
            with self.subTest(backend):
                result = self.command(program("api"), backend=backend)
                self.assertEqual(result.stdout, f"passed on {backend}\n")

    def test_threads_fork_and_flush_to_zero(self):
        for backend in harness.backends():
            for test in ("threads", "fork", "flush", "interrupt"):
                with self.subTest(backend=backend, test=test):
                    self.command(program("hosts"), test, backend=backend, env={"SK_THREADS": 3})

    def test_generated_code_under_faults_threads_and_flush_to_zero(self):
        for backend in harness.backends():
            with self.subTest(backend):
                env = {} if backend == "cpu" else ASAN_BESIDE_A_DRIVER
                self.command(program("generated", ASAN), backend=backend, env=env)

    def test_recursion_leaks_nothing(self):
        for backend in harness.backends():
            with self.subTest(backend):
                self.command(recursive(), backend=backend)

    def test_idle_workers_sleep(self):
        self.command(program("hosts"), "sleep", backend="cpu", env={"SK_THREADS": 4})

    @harness.needs_backend("cuda")
    def test_streams_and_graphs(self):
        for test in GRAPH_TESTS:
            with self.subTest(test):
                self.command(program("graphs"), test, backend="cuda", timeout=30)

    def test_workers_have_the_processors_that_openmp_took_from_the_main_thread(self):
        def affinities(**env):
            result = self.command(program("hosts"), "affinities", backend="cpu", env=env)
            return result.stdout.split()

        free = affinities()
        bound = affinities(LD_PRELOAD="libgomp.so.1", OMP_PROC_BIND="true")
        self.assertEqual(bound, ["1", *free[1:]])

    def test_quotas_of_control_groups(self):
        self.command(*CC, HERE / "quota.c", ROOT / "runtime/processors.c", *LIBS, "-o", "quota")
        self.write("membership", "5:cpuset:/other\n4:cpuacct,cpu:/job/step\n0::/pod/box\n")
        for group in ["", "other", "job/step"]:
            self.write(f"groups/cpu/{group}/cpu.cfs_period_us", "50000\n")
        for name, text, quota in [
            ("cpu.max", "max 100000", 0),
            ("cpu/cpu.cfs_quota_us", "-1", 0),
            ("cpu/other/cpu.cfs_quota_us", "50000", 0),
            ("cpu/cpu.cfs_quota_us", "450000", 9),
            ("cpu/job/step/cpu.cfs_quota_us", "350001", 8),
            ("cpu.max", "700000 100000", 7),
            ("pod/cpu.max", "250000 100000", 3),
            ("pod/box/cpu.max", "500000 100000", 3),
        ]:
            self.write(f"groups/{name}", f"{text}\n")
            self.assertEqual(self.command("./quota").stdout, f"{quota}\n", name)

    def test_unusable_settings_are_errors(self):
        for name, value, words in [
            ("SK_BACKEND", "metal", "SK_BACKEND is 'metal'"),
            ("SK_DEVICE", "7", "there is no cpu device 7"),
            ("SK_DEVICE", "first", "SK_DEVICE is 'first'"),
            ("SK_THREADS", "0", "SK_THREADS is '0'"),
            ("SK_THREADS", "2x", "SK_THREADS is '2x'"),
            ("SK_THREADS", "99999999999999999999", "from 1 to 1024"),
            ("SK_PROFILE", "missing/trace.json", "cannot write 'missing/trace.json'"),
        ]:
            result = self.command(
                program("hosts"), "plain", backend="cpu", env={name: value}, status=1
            )
            self.assertIn(words, result.stderr)

    def test_profile_counts_kernels_and_transfers(self):
        for backend in harness.backends():
            result = self.command(program("hosts"), "plain", backend=backend, env={"SK_PROFILE": 1})
            rows = {line.split()[0]: line.split()[1:3] for line in result.stderr.splitlines()[1:]}
            names = ("test_add", "streamRead", "streamWrite")
            self.assertEqual(rows, {name: [f"{backend}:0", "2"] for name in names})

    def test_trace_is_json_in_a_decimal_comma_locale(self):
        env = decimal_comma_locale(self) | {"SK_PROFILE": "trace.json"}
        result = self.command(program("hosts"), "plain", backend="cpu", env=env)
        self.assertEqual((result.stdout, result.stderr), ("0,5\n", ""))
        events = json.loads((self.folder / "trace.json").read_text())["traceEvents"]
        spans = [event for event in events if event["ph"] == "X"]
        self.assertEqual([s["name"] for s in spans], ["streamRead", "test_add", "streamWrite"] * 2)
        self.assertEqual([s["args"]["bytes"] for s in spans], [400, 800, 400] * 2)
        self.assertEqual(spans, sorted(spans, key=lambda span: span["ts"]))

    def test_kernels_print_a_decimal_point_in_a_decimal_comma_locale(self):
        source = """#include <locale.h>
            #include <stdio.h>
            kernel void show(out float x<>) { printf("%.1f ", x + 0.5); }
            int main(void) { float s<1>; setlocale(LC_ALL, ""); show(s); printf("%.1f", 0.5); }
            """
        self.skc("build", "-O0", self.write("show.sk", source), "-o", "show")
        result = self.command("./show", backend="cpu", env=decimal_comma_locale(self))
        self.assertEqual(result.stdout, "0.5 0,5")


def decimal_comma_locale(test):
    """Builds a locale whose decimal point is a comma, and gives the environment that selects it."""
    numbers = 'LC_NUMERIC\ndecimal_point ","\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n'
    characters = "".join(f"<U{code:04X}> \\x{code:02x}\n" for code in range(128))
    test.write("numbers", numbers)
    test.write("ascii", f"<code_set_name> ASCII\nCHARMAP\n{characters}END CHARMAP\n")
    # localedef warns, with status 1, of each category that is left out.
    test.command("localedef", "-c", "-f", "./ascii", "-i", "./numbers", "./comma", status=None)
    return {"LOCPATH": test.folder, "LC_ALL": "", "LANG": "C", "LC_NUMERIC": "comma"}


class FakeDrivers(harness.TestCase):
    def test_api_under_sanitizers(self):
        for backend in ("cpu", *FAKES):
            with self.subTest(backend):
                self.command(program("api", ASAN), backend=backend, env=fake_drivers())

    def test_each_call_and_allocation_fails_in_turn(self):
        for backend in ("cpu", *FAKES):
            with self.subTest(backend):
                driver = [WORK / FAKES[backend]] if backend in FAKES else []
                env = fake_drivers() | {"SK_THREADS": 2}
                result = self.command(program("faults", ASAN), *driver, backend=backend, env=env)
                calls, allocations = map(int, result.stdout.split())
                self.assertGreater(allocations, 10)
                self.assertGreaterEqual(calls, 80 if driver else 0)

    def test_threads_do_not_race(self):
        # ThreadSanitizer before GCC 14 cannot start under wide address randomisation.
        fixed = ["setarch", "-R"]
        prefix = fixed if self.command(*fixed, "true", status=None).returncode == 0 else []
        for backend in ("cpu", *FAKES):
            with self.subTest(backend):
                env = fake_drivers() | {"SK_THREADS": 4}
                self.command(
                    *prefix, program("hosts", "thread"), "threads", backend=backend, env=env
                )
        self.command(*prefix, program("generated", "thread"), "threads", backend="cpu", env=env)

    def on_fakes(self, *command, backend="cuda", status=0, **env):
        result = self.command(*command, backend=backend, env=fake_drivers() | env, status=status)
        return result.stderr if status else result.stdout

    def test_streams_and_graphs(self):
        for test in [*GRAPH_TESTS, "faults", "replay_faults"]:
            with self.subTest(test):
                self.on_fakes(program("graphs", ASAN), test)
        self.on_fakes(program("graphs", ASAN), "cold", SK_PROFILE=1)

    def test_recursion_in_a_graph(self):
        self.on_fakes(recursive(), FAKE_IDLE=1)

    def test_a_wait_for_the_device_is_interrupted_or_resumed(self):
        for backend in FAKES:
            self.on_fakes(program("hosts"), "waiting", backend=backend)

    def test_the_opencl_queue_is_bounded(self):
        self.assertLess(int(self.on_fakes(program("hosts"), "queue", backend="opencl")), 300)

    def test_only_a_large_stack_is_given_back(self):
        for needed, kept in [(4096, "4096 4096 4096"), (60000, "0 60000 0")]:
            self.assertEqual(self.on_fakes(program("hosts"), "stack", FAKE_STACK=needed), kept)

    def test_cuda_errors_say_what_follows(self):
        plain = functools.partial(self.on_fakes, program("hosts"), "plain", status=1)
        for code in [700, 701, 702, 710, 714, 715, 716, 717, 718, 719, 720]:
            is_lost = "can no longer use CUDA" in plain(FAKE_LAUNCH_ERROR=code)
            self.assertEqual(is_lost, code not in (701, 720), code)
        self.assertRegex(plain(FAKE_LOAD_ERROR=222), r"PTX 6\.3, .* CUDA 11\.4")

    def build(self, element, *options):
        source = f"""#include <stdio.h>
            kernel void tally({element} v<>, out {element} total[1]) {{ total[0] += v; }}
            int main(int count, char **words) {{
                sk_device_info device;
                {element} total<1>;
                sk_context_describe(NULL, &device);
                printf("%s", sk_backend_name(device.backend));
                if (count > 1) tally(total, total);
            }}"""
        self.skc("build", "-O0", *options, self.write("tally.sk", source), "-o", "tally")
        return functools.partial(self.on_fakes, "./tally", backend=None, SK_BACKEND="")

    def test_default_can_run_the_program(self):
        run = self.build("double")
        self.assertEqual(run(), "cuda")
        self.assertEqual(run(FAKE_SM=70), "opencl")
        self.assertEqual(run("call", FAKE_SM=70, FAKE_INEXACT=1), "cpu")
        self.assertIn("it is sm_70", run(status=1, SK_BACKEND="cuda", FAKE_SM=70))

        run = self.build("long", "--arch=sm_86")
        self.assertEqual(run(FAKE_SM=86), "cuda")
        self.assertEqual(run(FAKE_SM=80, FAKE_INEXACT=1), "opencl")
        self.assertEqual(run("call", FAKE_SM=80, FAKE_NO_EXTENSIONS=1), "cpu")
        refusal = run("call", status=1, SK_BACKEND="cuda", FAKE_SM=80, FAKE_LOAD_ERROR=209)
        self.assertIn("it is for sm_86, but this GPU is sm_80", refusal)
        refusal = run("call", status=1, SK_BACKEND="opencl", FAKE_NO_EXTENSIONS=1)
        self.assertIn("lacks cl_khr_int64_base_atomics", refusal)

    def devices(self, **env):
        env = fake_drivers() | {"SK_BACKEND": ""} | env
        return self.command(program("hosts"), "devices", env=env).stdout.splitlines()

    def test_default_is_cuda_then_an_opencl_gpu(self):
        self.assertEqual(
            self.devices(), ["cuda 0 default []", "opencl 0 []", "opencl 1 []", "cpu 0 []"]
        )
        without_cuda = self.devices(FAKE_STUB=1)
        self.assertIn("cuda -1 [libcuda.so.1 is the toolkit's stub, not a driver]", without_cuda)
        self.assertIn("opencl 0 default []", without_cuda)
        self.assertIn("opencl 1 default []", self.devices(SK_BACKEND="opencl", SK_DEVICE=1))

    def test_missing_back_end_is_an_error(self):
        env = fake_drivers() | {"FAKE_STUB": 1}
        result = self.command(program("hosts"), "plain", backend="cuda", env=env, status=1)
        self.assertIn("the cuda back end is not available", result.stderr)

    def test_inexact_device_runs_and_says_so_once(self):
        env = fake_drivers() | {"FAKE_INEXACT": 1}
        result = self.command(program("hosts"), "plain", backend="opencl", env=env)
        self.assertEqual(result.stderr.count("lacks float subnormals"), 1)

    @harness.needs("ptxas")
    def test_the_librarys_own_ptx_assembles(self):
        env = fake_drivers() | {"FAKE_PTX_FOLDER": self.folder}
        self.command(program("api"), backend="cuda", env=env)
        self.command(program("graphs", ASAN), "replays", backend="cuda", env=env)
        for name in ("sk_copy", "sk_fetch", "sk_move"):
            self.command(harness.find_tool("ptxas"), "-arch=sm_75", f"{name}.ptx")


class Interfaces(harness.TestCase):
    def check_declarations(self, header, *flags):
        self.command(*CC, *flags, "-include", header, "-fsyntax-only", HERE / "declarations.c")

    @unittest.skipUnless(Path("/usr/local/cuda/include/cuda.h").exists(), harness.NO_GPU)
    def test_declarations_match_cuda_h(self):
        self.check_declarations("/usr/local/cuda/include/cuda.h")

    @unittest.skipUnless(Path("/usr/include/CL/cl.h").exists(), "needs the OpenCL headers")
    def test_declarations_match_cl_h(self):
        self.check_declarations("CL/cl.h", "-DCL_TARGET_OPENCL_VERSION=120")

    def test_only_sk_names_are_exported(self):
        for name, table in (("libsk.so", "-D"), ("libsk.a", "-g")):
            listing = self.command("nm", "--defined-only", table, BUILD / "lib" / name).stdout
            symbols = [line.split()[2] for line in listing.splitlines() if len(line.split()) == 3]
            self.assertIn("sk_invoke", symbols)
            self.assertEqual([symbol for symbol in symbols if not symbol.startswith("sk_")], [])

    @harness.needs("c++")
    def test_header_is_strict_c_and_cpp(self):
        text = """#define SK_SHORT_NAMES
            #include <stdlib.h>
            #include <sk.h>
            int main(void) { float3 v = sk_make_float3(1, 2, 3); return sizeof v != 12; }
            """
        strict = [
            "-pedantic",
            "-Wall",
            "-Wextra",
            "-Werror",
            "-fsyntax-only",
            "-I",
            BUILD / "include",
        ]
        self.command("cc", "-std=c11", *strict, self.write("use.c", text))
        self.command("c++", "-std=c++11", *strict, self.write("use.cpp", text))
