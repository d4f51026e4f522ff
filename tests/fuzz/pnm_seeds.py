#!/usr/bin/env python3
"""Writes one small image of each PNM kind into the given folder."""

import sys
from pathlib import Path

SEEDS = [
    b"P1\n# a comment\n3 2\n010\n1 1 0\n",
    b"P2 2 2 1000\n0 1 999 1000\n",
    b"P3\r\n1 2\r\n255\r\n1 2 3\r\n4 5 6\r\n",
    b"P4 9 2\n\xaa\x80\x55\x00",
    b"P5 2 1 4095\n\x0f\xff\x00\x01" * 2,
    b"P6 2 1 255\nabcdef",
    b"P7\nWIDTH 1\nHEIGHT 2\nDEPTH 2\nMAXVAL 255\nTUPLTYPE GRAYSCALE_ALPHA\nENDHDR\nabcd",
    b"Pf 1 2 -1.0\n" + bytes(range(8)),
    b"PF 1 1 1.0\n" + bytes(range(60, 72)),
    b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0",
]

for number, seed in enumerate(SEEDS):
    Path(sys.argv[1], f"seed{number}").write_bytes(seed)
