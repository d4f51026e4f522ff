"""`skc run` on the files that a pattern matches, and on the frames of a video."""

import contextlib
import os
import pty
import re
import signal
import subprocess
import time
from pathlib import Path

import harness
import numpy as np
from PIL import Image
from run_case import RunCase

RANDOM = np.random.default_rng(4)
INVERT = "kernel void invert(fixed3 src<>, out fixed3 dst<>) { dst = 1 - src; }"
SUBTRACT = (
    "kernel void subtract(uchar3 src<>, uchar3 dark<>, out uchar3 dst<>) { dst = src - dark; }"
)
COUNT = """
kernel void invert(uchar3 src<>, out uchar3 dst<>) { dst = 255 - src; }
pipeline void measure(uchar3 src<>, out uchar3 dst<>, reduce int width) {
    invert(src, dst);
    width = extent(src).x;
}"""
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def noise(height, width):
    return RANDOM.integers(0, 256, (height, width, 3), dtype="u1")


def ppm(pixels):
    return f"P6\n{pixels.shape[1]} {pixels.shape[0]}\n255\n".encode() + pixels.tobytes()


class ManyFiles(RunCase):
    def photo(self, name, pixels):
        Image.fromarray(pixels).save(self.write(name, ""))
        return pixels

    def pixels(self, name):
        with Image.open(self.folder / name) as image:
            return np.asarray(image)

    def test_each_file_gets_its_own_output_and_bad_ones_are_skipped(self):
        stems = ["a", "two words", "v1.2", "{}", "-x", "фото", *map(str, range(20))]
        photos = {s: self.photo(f"in/{s}.png", noise(3 + i, 40 - i)) for i, s in enumerate(stems)}
        self.write("in/cut.png", (self.folder / "in/a.png").read_bytes()[:90])
        self.write("in/notes.png", "text")
        (self.folder / "in/folder.png").mkdir()
        stderr = self.call(INVERT, "src=in/*.png", "dst=new/deep/{}-x.tif", status=1).stderr
        self.assertRegex(stderr, "cannot read 'in/cut.png': .*truncated")
        self.assertRegex(stderr, r"(?s)'in/notes.png'.*2 of 28 files were skipped\n$")
        self.assertNotIn("\r", stderr)
        self.assertEqual(len(os.listdir(self.folder / "new/deep")), len(stems))
        for stem, pixels in photos.items():
            self.assert_same(self.pixels(f"new/deep/{stem}-x.tif"), 255 - pixels)

    def test_other_inputs_are_shared_or_follow_the_stem(self):
        a, b, dark = (self.photo(n, noise(4, 5)) for n in ["in/a.png", "in/b.tif", "dark.png"])
        self.photo("in/c.png", noise(3, 3))
        words = ["src=in/*.{png,tif}", "dark=dark.png", "dst=out/{}.png"]
        self.assertIn("error: 'in/c.png': subtract", self.call(SUBTRACT, *words, status=1).stderr)
        self.assert_same(self.pixels("out/a.png"), a - dark)
        self.assert_same(self.pixels("out/b.png"), b - dark)
        self.call(SUBTRACT, "src=in/[ab].*", "dark=out/{}.png", "dst=out/{}.png")
        self.assert_same(self.pixels("out/b.png"), dark)

    def test_results_are_named_and_in_order(self):
        for width in range(1, 13):
            self.photo(f"p{width}.png", noise(200 // width, width))
        printed = self.call(COUNT, "measure", "src=p*.png", "dst=out/{}.png").stdout
        self.assertEqual(printed, "".join(f"p{n}.png: width = {n}\n" for n in range(1, 13)))

    def test_a_name_that_looks_like_a_pattern_is_a_name(self):
        pixels = self.photo("a[1].png", noise(2, 2))
        self.photo("a1.png", noise(2, 2))
        self.call(INVERT, "src=a[1].png", "dst=out/{}.png")
        self.assert_same(self.pixels("out/a[1].png"), 255 - pixels)

    def test_names_that_would_lose_data_are_refused_first(self):
        for name in ["in/a.png", "in/a-x.png", "in/b.png", "in/b.jpg"]:
            self.photo(name, noise(2, 2))
        (self.folder / "link").symlink_to("in")
        self.write("k.sk", "")
        before = self.files()
        for words, status, message in [
            ("src=in/* dst=out/{}.png", 2, "'in/b.jpg' and 'in/b.png' would both be written"),
            ("src=in/*.png dst=out.png", 2, "put {} in that name"),
            ("src=in/*.png dst=in/{}-x.png", 2, "'in/a-x.png', which is an input"),
            ("src=in/*.png dst=link/{}-x.png", 2, "which is an input"),
            ("src=in/*.png dst=new/../in/./{}-x.png", 2, "which is an input"),
            ("src=in/*.png dst=out/{}.png --time", 2, "times one call"),
            ("src=in/*.gif dst=out/{}.png", 1, "no file matches 'in/*.gif'"),
            ("src=in dst=out/{}.png", 1, "write src='in/*'"),
        ]:
            self.assertIn(message, self.call(INVERT, *words.split(), status=status).stderr)
        words = ["src=in/*.png", "dark=in/b.png", "dst=in/{}.png"]
        self.assertIn("which is an input", self.call(SUBTRACT, *words, status=2).stderr)
        words[1] = "dark=in/*.jpg"
        self.assertIn("only one input", self.call(SUBTRACT, *words, status=2).stderr)
        self.assertEqual(self.files(), before)
        self.assertEqual(sorted(os.listdir(self.folder)), ["in", "k.sk", "link"])

    def test_a_terminal_shows_progress(self):
        for name in "abc":
            self.photo(f"{name}.png", noise(2, 2))
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        process = self.start(INVERT, "src=*.png", "dst=out/{}.png", stderr=theirs)
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):
            while True:
                shown += os.read(ours, 1000)
        self.assertEqual(process.wait(), 0)
        self.assertRegex(shown, rb"\r1 of 3 files, \d+:\d\d left")
        self.assertTrue(shown.endswith(b"\r\033[K"))

    def test_an_interrupt_leaves_only_whole_files(self):
        source = "kernel void two(fixed3 src<>, out fixed3 a<>, out fixed3 b<>) { a = b = src; }"
        pixels = self.photo("in/1.png", noise(5, 5))
        self.photo("in/2.png", pixels)
        (self.folder / "b").mkdir()
        os.mkfifo(self.folder / "b/2.png")  # a worker waits here, with a/2.png staged
        process = self.start(source, "src=in/*", "a=a/{}.png", "b=b/{}.png")
        while process.poll() is None and not (
            (self.folder / "b/1.png").exists() and list(self.folder.glob("a/.skc-*"))
        ):
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        self.assertEqual(process.wait(timeout=60), -signal.SIGINT)
        self.assertEqual(os.listdir(self.folder / "a"), ["1.png"])
        self.assert_same(self.pixels("a/1.png"), pixels)


class Video(RunCase):
    def test_frames_keep_their_order_and_text_stays_out_of_them(self):
        frames = [noise(1 + 37 * i % 90, 1 + i) for i in range(40)]
        process = self.start(COUNT, "measure", "src=-", "dst=ppm:-", **PIPES)
        written, printed = process.communicate(b"".join(map(ppm, frames)))
        self.assertEqual(written, b"".join(ppm(255 - frame) for frame in frames))
        self.assertEqual(printed.decode(), "".join(f"width = {1 + i}\n" for i in range(40)))

    def test_a_frame_leaves_before_the_next_comes_and_memory_stays_flat(self):
        process = self.start(INVERT, "src=-", "dst=ppm:-", **PIPES)
        frame, peaks = noise(200, 300), []
        for _ in range(2):
            for _ in range(100):
                process.stdin.write(ppm(frame))
                process.stdin.flush()
                self.assertEqual(process.stdout.read(len(ppm(frame))), ppm(255 - frame))
            status = Path(f"/proc/{process.pid}/status").read_text()
            peaks.append(int(re.search(r"VmRSS:\s*(\d+)", status)[1]) * 1024)
        self.assertLess(peaks[1] - peaks[0], 20 * frame.nbytes)

    def test_a_broken_frame_ends_the_video_after_those_before_it(self):
        frame = noise(4, 4)
        for rest, cause in [(ppm(frame)[:-1], "truncated"), (b"GIF89a", "does not begin")]:
            process = self.start(INVERT, "src=-", "dst=ppm:-", **PIPES)
            written, stderr = process.communicate(ppm(frame) * 2 + rest)
            self.assertEqual((process.returncode, written), (1, ppm(255 - frame) * 2))
            self.assertRegex(stderr.decode(), f"frame 3.*{cause}")

    def test_frames_to_files_and_back(self):
        frames = [noise(3, 4) for _ in range(3)]
        video = b"".join(map(ppm, frames))
        self.start(INVERT, "src=-", "dst=out/{}.png", **PIPES).communicate(video)
        self.assertEqual(self.files(), ["k.sk", *(f"out/00000{n}.png" for n in (1, 2, 3))])
        self.assertEqual(
            self.start(INVERT, "src=out/*", "dst=ppm:-", **PIPES).communicate()[0], video
        )
        stderr = self.start(INVERT, "src=-", "dst=one.png", **PIPES).communicate(video)[1]
        self.assertIn(b"several frames", stderr)

    @harness.needs("ffmpeg")
    def test_between_two_ffmpegs(self):
        source = ["ffmpeg", "-v", "error", "-f", "lavfi", "-i", "testsrc=size=64x48:duration=1"]
        self.command(*source, "-f", "rawvideo", "-pix_fmt", "rgb24", "in.raw")
        inverted = 255 - np.fromfile(self.folder / "in.raw", "u1").reshape(25, 48, 64, 3)
        luma = inverted @ [0.299, 0.587, 0.114]
        for codec, pixels, expected in [("ppm", "rgb24", inverted), ("pgm", "gray", luma)]:
            words = ["-f", "image2pipe", "-c:v", "ppm", "-"]
            with subprocess.Popen([*source, *words], stdout=subprocess.PIPE) as first:
                ours = self.start(
                    INVERT, "src=-", f"dst={codec}:-", **PIPES | {"stdin": first.stdout}
                )
                words = ["-f", f"{codec}_pipe", "-i", "-", "-f", "rawvideo", "-pix_fmt", pixels]
                self.command("ffmpeg", *words, "-y", "out.raw", stdin=ours.stdout)
            found = np.fromfile(self.folder / "out.raw", "u1").reshape(expected.shape)
            self.assertLess(abs(found - expected.astype(float)).max(), 0.501)
            self.assertEqual(ours.wait(), 0)
            self.assertEqual(ours.stderr.read().count(b"luma"), codec == "pgm")
