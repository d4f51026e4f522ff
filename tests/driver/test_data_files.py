"""Files as people have them, against what NumPy and Pillow make of them."""

import ctypes
import io
import itertools
import struct
import zlib

import numpy as np
from PIL import Image, ImageCms, ImageOps
from run_case import RunCase

RANDOM = np.random.default_rng(1)
PIXELS = RANDOM.integers(0, 256, (9, 13, 4), dtype="u1")
RECORD = "typedef struct { char c; struct { double d; half2 h; } in[2]; float m[2][3]; } R;"


def png(width, height, depth, colour_type, rows, interlace=0, chunks=()):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, interlace)
    data = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    chunks = [(b"IHDR", header), *chunks, (b"IDAT", data), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*each) for each in chunks)


def packed(row, depth):
    bits = row.reshape(-1, 1) >> np.arange(depth)[::-1] & 1
    return np.packbits(bits.astype("u1"))


def png_and_pixels(colour_type, depth, interlace, has_key):
    """A random file of one kind, and the RGBA that the PNG specification gives it."""
    top = 2**depth - 1
    samples = RANDOM.integers(0, top + 1, (9, 13, {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}[colour_type]))
    pixels, chunks = np.ones((9, 13, 4)), []
    if colour_type == 3:
        palette = RANDOM.integers(0, 256, (top + 1, 4), dtype="u1")
        palette[top if has_key else 0 :, 3] = 255
        chunks += [(b"PLTE", palette[:, :3].tobytes())]
        chunks += [(b"tRNS", palette[:top, 3].tobytes())] * has_key
        pixels = palette[samples[..., 0]] / 255
    else:
        pixels[..., :3] = samples[..., : 3 if colour_type & 2 else 1] / top
        if colour_type & 4:
            pixels[..., 3] = samples[..., -1] / top
        elif has_key:
            chunks.append((b"tRNS", samples[0, 0].astype(">u2").tobytes()))
            pixels[..., 3] = (samples != samples[0, 0]).any(-1)
    rows = [packed(row, depth) for row in (adam7(samples) if interlace else samples)]
    return png(13, 9, depth, colour_type, rows, interlace, chunks), pixels


def adam7(pixels):
    passes = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2)]
    return [row for x, y, dx, dy in [*passes, (0, 1, 1, 2)] for row in pixels[y::dy, x::dx]]


def npy(header, data=b""):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + data


class Arrays(RunCase):
    def test_every_layout_reads_alike(self):
        clean = RANDOM.integers(0, 2, (2, 3, 4, 3)).astype("f4")
        kinds = ["f4", ">f4", "f8", ">f8", "f2", "?", "i1", ">i2", "u4", "i8"]
        files = [self.save(f"in{i}.npy", clean.astype(kind)) for i, kind in enumerate(kinds)]
        files.append(self.save("fortran.npy", np.asfortranarray(clean)))
        for version in (2, 3):
            with open(self.folder / f"v{version}:x.PNG", "wb") as file:
                np.lib.format.write_array(file, clean, (version, 0))
            files.append(f"v{version}:x.PNG")
        self.copy("float3", *files)
        for i in range(len(files)):
            self.assert_same(self.load(i), clean)

    def test_conversions_round_once(self):
        for element, given, expected in [
            ("half", [1 + 2**-11 + 2**-40, 1e9], np.float16([1 + 2**-10, np.inf])),
            ("fixed", [-1, 0.5, 2, np.nan], np.uint8([0, 128, 255, 0])),
            ("long", [-1e30, -2.9, 1e30, np.nan], np.int64([-(2**63), -2, 2**63 - 1, 0])),
            ("float2", [1 + 2j], np.float32([[1, 2]])),
            ("float", np.zeros((0, 3)), np.zeros((0, 3), "f4")),
        ]:
            self.copy(element, self.save("in.npy", np.array(given)))
            self.assert_same(self.load(0), expected)

    def test_records_pair_up_by_name(self):
        inner = [("h", "f4", 2), ("d", ">f8")]
        given = np.zeros(3, [("m", "i2", (2, 3)), ("extra", "f4"), ("in", inner, 2), ("c", "i8")])
        fields = lambda a: [a["c"], a["m"], a["in"]["d"], a["in"]["h"]]
        for field in fields(given):
            field[...] = RANDOM.integers(-99, 99, field.shape)
        self.copy("R", self.save("in.npy", given), prelude=RECORD)
        self.assertEqual(self.load(0).dtype.itemsize, 64)
        for found, expected in zip(fields(self.load(0)), fields(given)):
            np.testing.assert_array_equal(found, expected)
        first = (self.folder / "0.npy").read_bytes()
        self.copy("R", "0.npy", prelude=RECORD)
        self.assertEqual((self.folder / "0.npy").read_bytes(), first)


class Images(RunCase):
    def picture(self, name, image, **options):
        image.save(self.folder / name, **options)
        return name

    def expect_as_pillow_does(self, files, tolerance=0):
        self.copy("uchar4", *files)
        for i, name in enumerate(files):
            with Image.open(self.folder / name) as image:
                expected = np.asarray(ImageOps.exif_transpose(image).convert("RGBA"), int)
            self.assertEqual(self.load(i).shape, expected.shape, name)
            self.assertLessEqual(abs(self.load(i) - expected).max(), tolerance, name)

    def test_every_kind_of_png(self):
        depths = {0: [1, 2, 4, 8, 16], 2: [8, 16], 3: [1, 2, 4, 8], 4: [8, 16], 6: [8, 16]}
        kinds = [
            (colour_type, depth, interlace, has_key)
            for colour_type in depths
            for depth in depths[colour_type]
            for interlace in (0, 1)
            for has_key in range(1 if colour_type & 4 else 2)
        ]
        files, expected = zip(*(png_and_pixels(*kind) for kind in kinds))
        self.copy("double4", *(self.write(f"{i}.JPG", file).name for i, file in enumerate(files)))
        for i, kind in enumerate(kinds):
            np.testing.assert_allclose(self.load(i), expected[i], rtol=1e-15, err_msg=str(kind))

    def test_jpeg_kinds_and_orientations(self):
        image = Image.fromarray(PIXELS).convert("RGB")
        files = [self.picture(f"{m}.jpeg", image.convert(m)) for m in ["L", "RGB", "CMYK"]]
        files.append(self.picture("progressive.png", image, format="JPEG", progressive=True))
        for orientation in range(1, 9):
            exif = Image.Exif()
            exif[0x112] = orientation
            files.append(self.picture(f"turned{orientation}.JPG", image, exif=exif))
        self.expect_as_pillow_does(files, tolerance=1)

    def test_png_orientations(self):
        files = []
        pixels = RANDOM.integers(0, 256, (70, 300, 4), dtype="u1")
        for orientation in range(1, 9):
            exif = Image.Exif()
            exif[0x112] = orientation
            files.append(self.picture(f"{orientation}.png", Image.fromarray(pixels), exif=exif))
        self.expect_as_pillow_does(files)
        plain = png(13, 9, 8, 6, PIXELS)
        late = png(1, 1, 8, 6, [], chunks=[(b"eXIf", exif.tobytes()[6:])])
        chunk = late[late.index(b"eXIf") - 4 : late.index(b"IDAT") - 4]
        self.copy("uchar4", self.write("late.png", plain[:-12] + chunk + plain[-12:]).name)
        self.assert_same(self.load(0), np.rot90(PIXELS))

    def test_a_profile_goes_with_its_colours(self):
        profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
        image = Image.fromarray(PIXELS[..., :3])
        files = [self.picture(f"in.{e}", image, icc_profile=profile) for e in ["png", "jpg", "tif"]]
        for name, target in itertools.product(files, ["png", "jpg", "tif"]):
            for element, expected in [("fixed4", profile), ("float", None)]:
                self.copy(element, name, target=target)
                with Image.open(self.folder / f"0.{target}") as written:
                    self.assertEqual(written.info.get("icc_profile"), expected, (name, target))

    def test_clamping_is_noticed(self):
        for element, values, samples, is_noticed in [
            ("float", [-2, 0.5, 6], [0, 128, 255], True),
            ("float", [np.nan, 0, 1], [0, 0, 255], True),
            ("float", [-0.001, 0.5, 1.001], [0, 128, 255], False),
            ("half", [0, 0.5, np.inf], [0, 128, 255], True),
            ("double", [-2, 0.5, 1], [0, 128, 255], True),
            ("int", [-2, 7, 300], [0, 7, 255], True),
        ]:
            result = self.copy(element, self.save("in.npy", np.array([values])), target="png")
            self.assertEqual("clamped" in result.stderr, is_noticed, (element, values))
            with Image.open(self.folder / "0.png") as written:
                self.assertEqual(np.asarray(written).tolist(), [samples])

    def test_large_images_convert_as_small_ones_do(self):
        """They go through tables, and on several threads."""
        deep = RANDOM.integers(0, 65536, (1100, 2000, 3), dtype="u2")
        for samples in [deep, deep[:300].astype("u1")]:
            white = np.iinfo(samples.dtype).max
            header = f"P6 2000 {len(samples)} {white}\n".encode()
            self.write("in.ppm", header + samples.byteswap().tobytes())
            unit = np.dstack([samples / white, np.ones(samples.shape[:2])])
            self.copy("half4", "in.ppm")
            self.assert_same(self.load(0), unit.astype("f2"))
            self.copy("float4", "in.ppm", target="ppm")
            self.assertEqual(
                (self.folder / "0.ppm").read_bytes()[-samples.nbytes :],
                samples.byteswap().tobytes(),
            )

    def test_a_jpeg_coded_in_bands_has_the_pixels_of_a_plain_one(self):
        image = Image.fromarray(PIXELS[..., :3]).resize((3001, 1003))
        self.picture("plain.jpg", image, quality=95, subsampling=0)
        self.copy("fixed4", self.picture("in.ppm", image), target="jpg")
        self.copy("fixed4", "0.jpg")
        banded = self.load(0)
        self.copy("fixed4", "plain.jpg")
        self.assert_same(banded, self.load(0))

    def test_sixteen_bits_survive(self):
        deep = RANDOM.integers(0, 65536, (3, 5, 3)).astype(">u2")
        self.write("deep.png", png(5, 3, 16, 2, deep))
        self.copy("float3", "deep.png", target="png")
        self.copy("float3", "0.png")
        self.assert_same(self.load(0), deep.astype("f4") / np.float32(65535))

    def test_colour_into_a_scalar_is_luma(self):
        result = self.copy("double", self.picture("in.png", Image.fromarray(PIXELS)))
        self.assertIn("luma", result.stderr)
        np.testing.assert_allclose(self.load(0), PIXELS[..., :3] @ [0.299, 0.587, 0.114] / 255)

    def test_writing(self):
        self.save("in.npy", PIXELS / 255)
        self.copy("float4", "in.npy", target="PNG")
        self.copy("fixed4", "in.npy", target="jpg")
        with Image.open(self.folder / "0.PNG") as exact, Image.open(self.folder / "0.jpg") as lossy:
            self.assert_same(np.asarray(exact), PIXELS)
            self.assertLess(abs(np.asarray(lossy, int) - PIXELS[..., :3]).mean(), 6)


class BadFiles(RunCase):
    def test_each_names_its_cause_and_changes_nothing(self):
        buffer = io.BytesIO()
        Image.fromarray(RANDOM.integers(0, 256, (64, 64), dtype="u1")).save(buffer, "JPEG")
        jpeg, whole = buffer.getvalue(), png(13, 9, 8, 6, PIXELS)
        size_at = jpeg.index(b"\xff\xc0") + 5
        header = "{{'descr': {}, 'fortran_order': False, 'shape': {}}}".format
        self.write("0.npy", "old")
        for content, cause in [
            (b"", "it is empty"),
            (b"GIF89a, and more", "not a .npy, PNG, JPEG"),
            (whole[:-40], "truncated PNG"),
            (png(100000, 100000, 8, 6, PIXELS), "claims 100000 x 100000"),
            (jpeg[:-200], "Premature end"),
            (jpeg[:size_at] + b"\xff\x00\xff\x00" + jpeg[size_at + 4 :], "claims 65280 x 65280"),
            (npy(header("'<f4'", f"({2**62}, {2**62})")), "truncated"),
            (npy(header("'<f4'", "(2, 2"), bytes(16)), "malformed"),
            (npy(header("'|O'", "(2,)"), bytes(16)), "dtype '|O'"),
            (npy(header("'<f4'", "(4,)"), bytes(16)), "needs a last axis of 2"),
            (npy(header("'<i2'", "(2,)"), b"\0\1\0\1"), "256, which does not fit uchar2"),
            (npy(header("[('a', '<f4')]", "(1,)"), bytes(4)), "holds records"),
        ]:
            self.write("bad.npy", content)
            stderr = self.copy("uchar2", "bad.npy", status=1).stderr
            self.assertIn("s0: cannot read 'bad.npy': ", stderr)
            self.assertIn(cause, stderr)
        self.assertIn("No such file", self.copy("float", "none.npy", status=1).stderr)
        self.assertEqual((self.folder / "0.npy").read_text(), "old")

    def test_a_read_only_output_is_refused(self):
        def give_up_overriding_permissions():
            drop_capability, dac_override = 24, 1
            ctypes.CDLL(None).prctl(drop_capability, dac_override, 0, 0, 0)

        self.write("0.npy", "old").chmod(0o444)
        name = self.save("in.npy", np.ones(2))
        result = self.copy("float", name, status=1, preexec_fn=give_up_overriding_permissions)
        self.assertIn("cannot write '0.npy': Permission denied", result.stderr)
        self.assertEqual((self.folder / "0.npy").read_text(), "old")

    def test_one_unwritable_output_stops_all(self):
        files = self.save("flat.npy", np.ones((2, 2))), self.save("cube.npy", np.ones((2, 2, 2)))
        self.assertIn("has 2 axes", self.copy("float", *files, target="png", status=1).stderr)
        self.assertEqual({path.suffix for path in self.folder.iterdir()}, {".sk", ".npy"})
