"""Lays the package out once, as in the wheel, in a temporary folder and imports it from there."""

import atexit
import importlib
import os
import shutil
import sys
import tempfile
from pathlib import Path

import harness

HOME = Path(tempfile.mkdtemp(prefix="sk-test-"))
SITE = HOME / "site"
atexit.register(shutil.rmtree, HOME, ignore_errors=True)

_SETTINGS = [f"BUILD={os.path.relpath(harness.BUILD, harness.ROOT)}", f"PYTHON={sys.executable}"]
harness.run("make", "-C", harness.ROOT, "python-package", *_SETTINGS, f"PYTHON_PACKAGE={SITE}/sk")

os.environ["SK_CACHE_DIR"] = str(HOME / "cache")
os.environ["PYTHONPATH"] = f"{SITE}{os.pathsep}{harness.TORCH}"
sys.path[:0] = [str(SITE), str(harness.TORCH)]
sk = importlib.import_module("sk")
