"""Builds the wheel once, installs it in a temporary folder and imports it from there."""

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

_PIP = [sys.executable, "-m", "pip"]
_OFFLINE = ["--no-index", "--no-deps", "--no-cache-dir"]
_BUILD = {"BUILD": os.path.relpath(harness.BUILD, harness.ROOT)}
harness.run(*_PIP, "wheel", *_OFFLINE, "-w", HOME, harness.ROOT, env=_BUILD)
harness.run(*_PIP, "install", *_OFFLINE, "--target", SITE, *HOME.glob("*.whl"))

os.environ["SK_CACHE_DIR"] = str(HOME / "cache")
os.environ["PYTHONPATH"] = str(SITE)
sys.path.insert(0, str(SITE))
sk = importlib.import_module("sk")
