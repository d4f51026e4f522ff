"""The Motion JPEG encoder against libjpeg (through Pillow), and the stitcher on a known scene."""

import io
import shutil
import tempfile
from pathlib import Path

import harness
import numpy as np
from PIL import Image


def scene(height, width, seed):
    """Detail at every scale, as in a photograph."""
    random = np.random.default_rng(seed)
    layers = [
        Image.fromarray(random.random((height // scale + 1, width // scale + 1), np.float32))
        for scale in (1, 3, 9, 27)
    ]
    total = sum(2**i * np.asarray(layer.resize((width, height))) for i, layer in enumerate(layers))
    return np.clip(total * 25 - 60, 0, 255).astype(np.uint8)


def y4m(frames, tags):
    height, width = frames[0][0].shape
    bodies = [b"FRAME\n" + b"".join(plane.tobytes() for plane in planes) for planes in frames]
    return f"YUV4MPEG2 W{width} H{height} F25:1 Ip {tags}\n".encode() + b"".join(bodies)


def decode(jpeg):
    picture = Image.open(io.BytesIO(jpeg))
    picture.draft("YCbCr", picture.size)
    return np.asarray(picture).astype(float)


def psnr(decoded, original):
    return 10 * np.log10(255**2 / max(np.mean((decoded - original) ** 2), 1e-3))


class Application(harness.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = Path(tempfile.mkdtemp(prefix="sk-test-"))
        cls.addClassCleanup(shutil.rmtree, folder)
        cls.program = folder / "program"
        arguments = ["build", "-Werror", harness.EXAMPLES / cls.source, "-o", cls.program]
        harness.run(harness.SKC, *arguments, env=harness.QUICK_CC)

    def refuses(self, message, *arguments):
        """The program names the cause, and leaves the folder as it was."""
        before = {path: path.read_bytes() for path in self.folder.iterdir()}
        result = self.command(self.program, *arguments, status=1, backend="cpu")
        self.assertIn(message, result.stderr)
        self.assertEqual({path: path.read_bytes() for path in self.folder.iterdir()}, before)


class MotionJpeg(Application):
    source = "mjpeg/mjpeg.sk"

    def encode(self, frames, tags, quality):
        """Returns the pictures, which are the same bytes on every back end."""
        self.write("in.y4m", y4m(frames, tags))
        videos = set()
        for backend in harness.backends():
            result = self.command(self.program, "in.y4m", "out.mjpeg", quality, backend=backend)
            self.assertIn(f"100%  {len(frames)} frames", result.stderr)
            videos.add((self.folder / "out.mjpeg").read_bytes())
        self.assertEqual(len(videos), 1)
        return [body + b"\xff\xd9" for body in videos.pop().split(b"\xff\xd9")[:-1]]

    def compare_with_libjpeg(self, frames, tags, quality, originals):
        for ours, original in zip(self.encode(frames, tags, quality), originals, strict=True):
            buffer = io.BytesIO()
            picture = Image.frombytes(
                "YCbCr", original.shape[1::-1], original.astype(np.uint8).tobytes()
            )
            picture.save(buffer, "JPEG", quality=quality, subsampling="4:2:0")
            theirs = buffer.getvalue()
            tables = theirs.index(b"\xff\xda")
            self.assertEqual(ours[:tables], theirs[:tables])
            self.assertGreater(psnr(decode(ours), original), psnr(decode(theirs), original) - 0.3)
            self.assertLess(len(ours), 1.05 * len(theirs))

    def test_qualities_and_chroma_formats(self):
        height, width = 75, 121
        for sampling, across, down, quality in (
            ("420jpeg", 2, 2, 85),
            ("422", 2, 1, 20),
            ("444", 1, 1, 100),
        ):
            frames, originals = [], []
            for seed in (0, 3, 6):
                luma = scene(height, width, seed)
                chroma = [scene(height, width, seed + i)[::down, ::across] for i in (1, 2)]
                whole = [
                    plane.repeat(down, 0).repeat(across, 1)[:height, :width] for plane in chroma
                ]
                frames.append([luma, *chroma])
                originals.append(np.dstack([luma, *whole]))
            with self.subTest(sampling):
                self.compare_with_libjpeg(
                    frames, f"C{sampling} XCOLORRANGE=FULL", quality, originals
                )

    def test_studio_range_is_widened(self):
        planes = [np.clip(scene(64, 96, seed), 16, 235) for seed in range(3)]
        full = (np.dstack(planes) - [16, 128, 128]) * 255 / [219, 224, 224] + [0, 128, 128]
        self.compare_with_libjpeg([planes], "C444", 75, [np.rint(full)])

    def test_the_longest_and_shortest_codes(self):
        noise = np.random.default_rng(1).integers(0, 2, (48, 48), np.uint8) * 255
        wave = np.cos((2 * np.arange(48) + 1) * 7 * np.pi / 16)
        last_coefficient = np.uint8(128 + 100 * np.outer(wave, wave))
        blocks = np.uint8(np.add.outer(*[np.arange(48) // 8] * 2) % 2 * 255)
        greys = [noise, last_coefficient, blocks, noise * 0]
        for quality, error in ((100, 2), (90, 20)):
            pictures = self.encode([[grey] for grey in greys], "Cmono XCOLORRANGE=FULL", quality)
            for picture, grey in zip(pictures, greys, strict=True):
                np.testing.assert_allclose(decode(picture)[..., 0], grey, atol=error)
                np.testing.assert_array_equal(decode(picture)[..., 1:], 128)

    def test_one_pixel(self):
        (picture,) = self.encode([np.uint8([[[50]], [[100]], [[200]]])], "XCOLORRANGE=FULL", 100)
        np.testing.assert_array_equal(decode(picture), [[[50, 100, 200]]])

    def test_faulty_videos(self):
        good = y4m([[scene(16, 16, 0)]] * 2, "Cmono")
        self.write("out.mjpeg", "an earlier result")
        for video, message in (
            (good[:-1], "truncated in frame 2"),
            (good + b"FRA", "truncated in frame 3"),
            (good[:15], "header is truncated"),
            (b"", "not a Y4M video"),
            (good.replace(b"FRAME", b"FLAME"), "frame 1 does not start"),
            (good.replace(b"Cmono", b"C420p10"), "C420p10"),
            (good.replace(b"W16", b"W0"), "width"),
            (good.replace(b"H16 ", b""), "no height"),
            (good.replace(b"W16 H16", b"W60000 H60000"), "at most"),
        ):
            self.write("in.y4m", video)
            self.refuses(message, "in.y4m", "out.mjpeg")
        self.refuses("cannot read missing.y4m", "missing.y4m", "out.mjpeg")
        self.refuses("quality", "in.y4m", "out.mjpeg", 0)


class Stitch(Application):
    source = "stitch.sk"

    def scan(self, name, pixels):
        noise = np.random.default_rng(list(name.encode())).normal(0, 2, pixels.shape)
        Image.fromarray(np.clip(pixels + noise, 0, 255).astype(np.uint8)).save(self.folder / name)

    def test_offsets_in_both_directions(self):
        whole = scene(130, 250, 1)
        self.scan("left.pgm", whole[13:, :150])
        self.scan("right.pgm", whole[:120, 101:])
        for backend in harness.backends():
            for scans, offset in (
                (("left.pgm", "right.pgm"), "101, -13"),
                (("right.pgm", "left.pgm"), "-101, 13"),
            ):
                result = self.command(self.program, *scans, "joined.pgm", backend=backend)
                self.assertIn(f"offset {offset}\n", result.stdout)
                joined = np.asarray(Image.open(self.folder / "joined.pgm")).astype(int)
                self.assertEqual(joined.shape, whole.shape)
                np.testing.assert_allclose(joined[13:120], whole[13:120], atol=11)
                np.testing.assert_array_equal(joined[:13, :101], 255)

    def test_faulty_scans(self):
        self.scan("a.pgm", scene(100, 120, 1))
        self.scan("b.pgm", scene(100, 120, 2))
        self.write("cut.pgm", (self.folder / "a.pgm").read_bytes()[:-1])
        self.write("text.pgm", "hello")
        self.refuses("do not seem to overlap", "a.pgm", "b.pgm", "joined.pgm")
        self.refuses("cut.pgm is truncated", "a.pgm", "cut.pgm", "joined.pgm")
        self.refuses("not a binary PGM", "text.pgm", "a.pgm", "joined.pgm")
