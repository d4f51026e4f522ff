"""TIFF, PNM and PFM files, against tifffile, Pillow and the formats' own definitions."""

import harness
import numpy as np
import tifffile
from PIL import Image
from run_case import RunCase

RANDOM = np.random.default_rng(3)
PIXELS = RANDOM.integers(0, 256, (19, 37, 4), dtype="u1")
DEEP = RANDOM.integers(0, 65536, (19, 37, 3), dtype="u2")


class Tiff(RunCase):
    def tiff(self, name, array, **options):
        tifffile.imwrite(self.folder / name, array, **options)
        return name

    def test_every_layout_reads_alike(self):
        layouts = [
            {},
            {"byteorder": ">"},
            {"bigtiff": True},
            {"tile": (16, 16)},
            {"rowsperstrip": 4, "compression": "zlib", "predictor": True},
            {"planarconfig": "separate", "rowsperstrip": 5},
            {"planarconfig": "separate", "tile": (16, 32), "byteorder": ">"},
        ]
        files = []
        for i, layout in enumerate(layouts):
            array = DEEP.transpose(2, 0, 1) if "planarconfig" in layout else DEEP
            files.append(self.tiff(f"in{i}.dat", array, photometric="rgb", **layout))
        self.copy("ushort3", *files)
        for i in range(len(files)):
            self.assert_same(self.load(i), DEEP)

    def test_every_kind_of_sample(self):
        numbers = RANDOM.integers(-100, 100, (5, 7))
        for kind in ["i1", "i2", "i4", "u4", "f2", "f4", "f8", "u1", "u2"]:
            self.copy("double", self.tiff("in.tif", numbers.astype(kind)))
            white = np.iinfo(kind).max if kind in ["u1", "u2"] else 1
            self.assert_same(self.load(0), numbers.astype(kind).astype("f8") / white)

    def test_other_colours_read_as_in_pillow(self):
        rgb = Image.fromarray(PIXELS[..., :3])
        for mode, options in [
            ("1", {"compression": "group4"}),
            ("P", {"compression": "tiff_lzw"}),
            ("LA", {"compression": "packbits"}),
            ("CMYK", {}),
            ("YCbCr", {"compression": "jpeg"}),
        ]:
            rgb.convert(mode).save(self.folder / "in.tif", **options)
            self.copy("uchar4", "in.tif")
            with Image.open(self.folder / "in.tif") as image:
                expected = np.asarray(image.convert("RGBA"), int)
            self.assertLessEqual(abs(self.load(0) - expected).max(), 2, mode)

    def test_white_as_zero_premultiplied_alpha_and_orientation(self):
        self.copy("uchar4", self.tiff("in.tif", PIXELS[..., 0], photometric="miniswhite"))
        self.assert_same(self.load(0)[..., 0], 255 - PIXELS[..., 0])
        dimmed = np.uint8([[[10, 20, 51, 51], [0, 0, 0, 0]]])
        self.copy("uchar4", self.tiff("in.tif", dimmed, photometric="rgb", extrasamples=[1]))
        self.assertEqual(self.load(0).tolist(), [[[50, 100, 255, 51], [0, 0, 0, 0]]])
        self.copy("uchar4", self.tiff("in.tif", PIXELS, extratags=[(0x112, "H", 1, 6, True)]))
        self.assert_same(self.load(0), np.rot90(PIXELS, -1))

    def test_pages_are_a_third_axis_and_thumbnails_are_not(self):
        stack = RANDOM.normal(size=(5, 6, 7)).astype("f4")
        with tifffile.TiffWriter(self.folder / "in.tif") as writer:
            for page in stack:
                writer.write(np.zeros((2, 2), "u1"), subfiletype=1)
                writer.write(page)
        self.copy("float", "in.tif", target="tif")
        self.assert_same(tifffile.imread(self.folder / "0.tif"), stack)

    def test_writing_keeps_the_type_unless_a_depth_is_given(self):
        for element, array in [
            ("fixed4", PIXELS),
            ("shortfixed3", DEEP),
            ("int3", -DEEP.astype("i4")),
        ]:
            self.copy(element, self.save("in.npy", array), target="TIFF")
            self.assert_same(tifffile.imread(self.folder / "0.TIFF"), array)
        self.save("in.npy", DEEP / 65535)
        self.call("pipeline void keep(out float3 s[][]) {}", "s=in.npy:0.tif", "--depth=16")
        self.assert_same(tifffile.imread(self.folder / "0.tif"), DEEP)

    def test_faults(self):
        stack = (self.folder / self.tiff("stack.tif", np.ones((5, 40, 40), "u2"))).read_bytes()
        self.write("cut.tif", stack[: len(stack) // 2])
        self.write("header.tif", stack[:20])
        self.tiff("bands.tif", np.ones((4, 4, 6), "u1"), planarconfig="contig")
        self.tiff("imagej.tif", np.ones((5, 8, 8), "u1"), imagej=True, truncate=True)
        self.tiff("mixed.tif", PIXELS)
        self.tiff("mixed.tif", PIXELS[1:], append=True)
        self.tiff("deep.tif", DEEP)
        for name, cause in [
            ("cut.tif", "truncated"),
            ("header.tif", "truncated"),
            ("bands.tif", "6 samples in a pixel"),
            ("imagej.tif", "stack of 5 images"),
            ("mixed.tif", "page 2 (37 x 18) differs"),
            ("deep.tif", "16-bit samples that do not fit uchar4"),
        ]:
            self.assertIn(cause, self.copy("uchar4", name, status=1).stderr)

    def test_a_build_without_libtiff_says_so(self):
        objects = [path for path in (harness.BUILD / "objects/driver").rglob("*.o")]
        objects = [path for path in objects if self.has_source(path) and path.name != "tiff.o"]
        libraries = [harness.BUILD / "libskc.a", harness.BUILD / "lib/libsk.a"]
        (self.folder / "include").symlink_to(harness.BUILD / "include")
        self.command(
            "cc", f"-I{harness.ROOT}", harness.ROOT / "driver/data/tiff.c", *objects, *libraries,
            "-rdynamic", "-lpng", "-ljpeg", "-lm", "-o", "skc",
        )  # fmt: skip
        self.write("k.sk", "pipeline void keep(out float s[][]) {}")
        words = ["run", "-O0", "k.sk", f"s={self.tiff('in.tif', DEEP)}:-"]
        result = self.command("./skc", *words, backend="cpu", status=1)
        self.assertIn("built without libtiff", result.stderr)

    def has_source(self, path):
        return (
            (harness.ROOT / path.relative_to(harness.BUILD / "objects")).with_suffix(".c").exists()
        )


class Pnm(RunCase):
    def test_every_spelling_reads_alike(self):
        rgb = PIXELS[:2, :3, :3]
        raw, digits = rgb.tobytes(), " ".join(map(str, rgb.flat)).encode()
        for content in [
            b"P6\n3 2\n255\n" + raw,
            b"P6 3\t2 255 " + raw + b"\n",
            b"P6\r\n3 2\r\n255\r\n" + raw,
            b"P6\n# by GIMP\n3 # wide\n2\n#\n255\n" + raw,
            b"P6\n3 2\n65535\n" + (rgb.astype("u2") * 257).astype(">u2").tobytes(),
            b"P3\n3 2\n255\n" + digits,
            b"P3\r\n3 2\r\n255\r\n" + digits + b"\r\n# the end\r\n",
            b"P7\nWIDTH 3\nHEIGHT 2\nDEPTH 3\nMAXVAL 255\nTUPLTYPE RGB\nENDHDR\n" + raw,
            b"PF\n3 2\n-1.0\n" + (rgb[::-1] / 255).astype("<f4").tobytes(),
            b"PF\n3 2\n1\n" + (rgb[::-1] / 255).astype(">f4").tobytes(),
        ]:
            self.copy("fixed3", self.write("in", content).name)
            self.assert_same(self.load(0), rgb)

    def test_the_largest_sample_is_white(self):
        for content, values in [
            (b"P5 3 1 4095\n\0\0\x05\x55\x0f\xff", [0, 1 / 3, 1]),
            (b"P5 3 1 10\n\n\5\0", [1, 0.5, 0]),
            (b"P4 9 1\n\xa0\x80", [0, 1, 0, 1, 1, 1, 1, 1, 0]),
            (b"P1 3 1\n0 10", [1, 0, 1]),
        ]:
            self.copy("double", self.write("in", content).name)
            self.assertEqual(self.load(0).tolist(), [values])
        self.copy("int", self.write("in", b"P2 2 1 4095 7 4095").name)
        self.assertEqual(self.load(0).tolist(), [[7, 4095]])

    def test_writing(self):
        self.save("in.npy", PIXELS[:2, :1])
        rgb, pam = PIXELS[:2, :1, :3], "WIDTH 1\nHEIGHT 2\nDEPTH 4\nMAXVAL 255\nTUPLTYPE RGB_ALPHA"
        for target, header, samples in [
            ("ppm", "P6\n1 2\n255\n", rgb),
            ("pgm", "P5\n1 2\n255\n", np.rint(rgb @ [0.299, 0.587, 0.114]).astype("u1")),
            ("pam", f"P7\n{pam}\nENDHDR\n", PIXELS[:2, :1]),
            ("pfm", "PF\n1 2\n-1.0\n", (rgb[::-1] / 255).astype("<f4")),
        ]:
            self.copy("fixed4", "in.npy", target=target)
            written = (self.folder / f"0.{target}").read_bytes()
            self.assertEqual(written, header.encode() + samples.tobytes())

    def test_faults(self):
        for content, cause in [
            (b"P6\n3 2\n255\nabc", "truncated"),
            (b"P6\n3 2", "truncated"),
            (b"P6\n99999 99999\n255\nabc", "claims 99999 x 99999"),
            (b"P2 2 2147483647 1\n", "claims 2 x 2147483647"),
            (b"P5\n-3 2\n255\n", "the width is '-3'"),
            (b"P5\n3 2\n65536\n", "the largest sample is '65536'"),
            (b"P5 1 1 9\na", "a sample is 97"),
            (b"P2 1 1 9\n0.5", "a sample is '0.5'"),
            (b"Pf 1 1 0\nabcd", "the scale is '0'"),
            (b"P7\nWIDTH 1\nENDHDR\na", "lacks"),
            (b"P5 1 1 255\nabc", "more than its header says"),
            (b"P5 1 1 255\na" * 2, "several frames"),
        ]:
            self.assertIn(
                cause, self.copy("double", self.write("in", content).name, status=1).stderr
            )
