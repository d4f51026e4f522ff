"""lit's configuration. Commands run in bash, with FileCheck, not, count and ptxas on PATH."""

import os
import sys

import lit.formats

sys.path.insert(0, os.path.join(os.path.dirname(__file__), ".."))
import harness

config.name = "skc"
config.test_format = lit.formats.ShTest(execute_external=True)
config.suffixes = [".sk", ".br", ".bri", ".c", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = str(harness.BUILD / "test/lit")

config.environment.update(os.environ)
tools = filter(None, map(harness.find_tool, ["FileCheck", "ptxas"]))
config.environment["PATH"] = os.pathsep.join([*os.get_exec_path(), *map(os.path.dirname, tools)])

config.substitutions += [
    ("%skc", str(harness.SKC)),
    ("%examples", str(harness.EXAMPLES)),
    ("%root", str(harness.ROOT)),
]
config.available_features.update(harness.backends())
config.available_features.update(filter(harness.find_tool, ["ptxas", "clang", "gdb"]))
