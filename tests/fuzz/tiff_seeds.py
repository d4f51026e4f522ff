#!/usr/bin/python3
"""Writes small TIFFs of several layouts into the given folder."""

import sys

import numpy as np
import tifffile

RGB = {"photometric": "rgb"}
SEEDS = [
    ((3, 4), "u1", {"photometric": "miniswhite"}),
    ((3, 9), "?", {}),
    ((2, 5, 5), "f4", {"rowsperstrip": 2, "byteorder": ">"}),
    ((3, 2, 4), "u2", {**RGB, "extrasamples": [1], "extratags": [(0x112, "H", 1, 6, True)]}),
    (
        (3, 5, 18),
        "u1",
        {**RGB, "planarconfig": "separate", "tile": (16, 16), "compression": "zlib"},
    ),
    ((2, 2, 4), "u1", {"photometric": "separated", "bigtiff": True}),
]

for number, (shape, kind, options) in enumerate(SEEDS):
    tifffile.imwrite(f"{sys.argv[1]}/seed{number}", np.ones(shape, kind), metadata=None, **options)
