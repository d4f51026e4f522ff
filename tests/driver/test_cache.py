"""What `skc run` keeps, and when it must compile again."""

import os

import harness

SOURCE = """#include "value.h"
kernel void first(out int y<>) { y = VALUE; }
kernel void second(out int y<>) { y = -VALUE; }
"""


class Cache(harness.TestCase):
    def setUp(self):
        super().setUp()
        self.cache = self.folder / "cache"
        self.write("k.sk", SOURCE)
        self.write("inc/value.h", "#define VALUE 1\n")
        script = f'#!/bin/sh\necho >> runs\nexec "{harness.ROOT}/scripts/quick-cc" "$@"\n'
        self.write("cc", script).chmod(0o755)

    def run_skc(self, *words, status=0, **env):
        """What it printed, and whether the C compiler ran."""
        runs = self.write("runs", "")
        env = {"SK_CACHE_DIR": self.cache, "CC": "./cc", **env}
        result = self.skc("run", "-O0", "-Iinc", *words, backend="cpu", env=env, status=status)
        self.stderr = result.stderr
        return result.stdout.strip(), bool(runs.read_text())

    def entry(self, *words, **env):
        return self.run_skc("k.sk", *words, "y=-", "--shape=1", **env)

    def test_an_entry_is_built_again_only_when_it_could_differ(self):
        self.assertEqual(self.entry("first"), ("1", True))
        self.write("k.sk", SOURCE)
        self.assertEqual(self.entry("first", "--time"), ("1", False))
        self.assertEqual(self.entry("second"), ("-1", True))
        self.assertEqual(self.entry("first", "--check"), ("1", True))
        self.write("value.h", "#define VALUE 2\n")
        self.assertEqual(self.entry("first"), ("2", True))
        (self.folder / "value.h").unlink()
        self.assertEqual(self.entry("first"), ("1", False))

    def test_a_program_follows_the_headers_that_only_the_c_compiler_reads(self):
        only_cpp = "#ifdef __cplusplus\n#include <a b$.h>\n#endif\n"  # so it is several objects
        for name, include in [("p.sk", "#include <a b$.h>\n"), ("p.br", only_cpp)]:
            self.write(name, include + "int main(void) { return STATUS; }\n")
            for status in [3, 4]:
                self.write("a b$.h", f"#define STATUS {status}\n")
                self.assertEqual(self.run_skc(name, status=status), ("", True))
                self.assertEqual(self.run_skc(name, status=status), ("", False))

    def test_the_least_recently_used_builds_go_first(self):
        self.entry("first")
        [used] = self.cache.iterdir()
        older, newer = (self.write(f"cache/{digit * 32}.build", bytes(2**20)) for digit in "ab")
        foreign = self.write("cache/notes.build", bytes(2**21))
        for age, path in enumerate([foreign, used, older, newer]):
            os.utime(path, (age, age))
        self.assertEqual(self.entry("first"), ("1", False))
        self.entry("second", SK_CACHE_MIB=1.5)
        self.assertEqual([p.exists() for p in [foreign, used, older, newer]], [1, 1, 0, 1])

    def test_an_unusable_cache_costs_only_time(self):
        self.write("cache", "a file")
        self.assertEqual(self.entry("first"), ("1", True))
        self.assertIn("cannot use the cache", self.stderr)
