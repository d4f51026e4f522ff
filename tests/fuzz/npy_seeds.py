#!/usr/bin/env python3
"""Writes a first corpus for the .npy fuzzer into a folder. It needs no NumPy."""

import itertools
import struct
import sys
from pathlib import Path

TYPES = ["<f4", ">f8", "<f2", "|u1", "|b1", ">i2", "<i8", "<c8"]
RECORD = [("a", "|b1"), ("", "|V3"), ("b", [("x", "<f4")], (2,))]
SHAPES = [(), (3,), (2, 4), (0, 2), (2, 1, 2)]

for number, (type, shape) in enumerate(itertools.product([*TYPES, RECORD], SHAPES)):
    header = repr({"descr": type, "fortran_order": number % 2 == 1, "shape": shape}).encode()
    version = number % 3 + 1
    length = struct.pack("<H" if version == 1 else "<I", len(header))
    start = b"\x93NUMPY" + bytes([version, 0]) + length
    (Path(sys.argv[1]) / f"seed{number}").write_bytes(start + header + bytes(range(96)))
