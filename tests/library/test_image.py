"""<image.sk> against NumPy, Pillow and Python's colorsys."""

import colorsys
import functools

import harness
import numpy as np
from calls import IS_THOROUGH, LibraryTest, Program
from harness.execution import QUICK_POCL
from PIL import Image

CONVERSIONS = """
kernel void convert(float3 colour<>, out float3 result<>) {
    switch (instance().y) {
    case 0: result = rgb_to_ycbcr(colour); break;
    case 1: result = ycbcr_to_rgb(rgb_to_ycbcr(colour)); break;
    case 2: result = rgb_to_hsv(colour); break;
    case 3: result = hsv_to_rgb(colour); break;
    case 4: result = srgb_to_linear(colour); break;
    case 5: result = linear_to_srgb(srgb_to_linear(colour)); break;
    }
}
"""
YCBCR = np.array([[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]])


def windows(plane, radius):
    padded = np.pad(plane, radius, "edge")
    return np.lib.stride_tricks.sliding_window_view(padded, (2 * radius + 1,) * 2)


def correlate(plane, across, down):
    return windows(plane, len(across) // 2) @ across @ down


def gaussian(plane, sigma):
    radius = int(4 * sigma + 0.5)
    bell = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return correlate(plane, bell / bell.sum(), bell / bell.sum())


def resized(plane, height, width, method=Image.BILINEAR):
    return np.asarray(Image.fromarray(plane.astype("f")).resize((width, height), method))


def equalized(plane, white):
    levels = np.rint(plane / white * 255)
    ranks = np.searchsorted(np.sort(levels, axis=None), levels, "right")
    return white * ((ranks - ranks.min()) / np.ptp(ranks) if np.ptp(ranks) else levels / 255)


def expect_by_plane(program, entry, image, arguments, reference, tolerance):
    """The reference takes each channel in double precision. Integer pixels round and saturate."""
    planes = np.atleast_3d(image).astype(float).transpose(2, 0, 1)
    expected = np.dstack([reference(p) for p in planes]) if image.ndim == 3 else reference(*planes)
    if image.dtype.kind == "u":
        expected = expected.clip(0, np.iinfo(image.dtype).max)
    program.gives(entry, [image, *arguments], image.dtype, expected, tolerance)


def warped(plane, matrix):
    """Bilinear interpolation is a sum of tents, one on each pixel."""
    y, x = np.indices((20, 30))
    tents = [
        np.maximum(0, 1 - abs((a * x + b * y + c)[..., None] - np.arange(size)))
        for (a, b, c), size in zip(matrix, plane.shape[::-1], strict=True)
    ]
    return np.einsum("yxi,yxj,ji->yx", *tents, plane)


class Images(LibraryTest):
    def add_filters(self, program, image, tolerance, suffix=""):
        def add(name, arguments, reference, exact=False):
            error = 0 if exact else tolerance
            expect_by_plane(program, name + suffix, image, arguments, reference, error)

        across, down = np.float32([0.1, 0.2, 0.7]), np.float32([0.5, 0.4, 0.1])
        add("separable_filter", [across, down], lambda p: correlate(p, across, down))
        add("gaussian_blur", [1.7], lambda p: gaussian(p, 1.7))
        add("gaussian_blur", [0], lambda p: p)
        add("box_blur", [2], lambda p: windows(p, 2).mean((2, 3)))
        add("median3x3", [], lambda p: np.median(windows(p, 1), (2, 3)), exact=True)
        add("erode", [2], lambda p: windows(p, 2).min((2, 3)), exact=True)
        add("dilate", [1], lambda p: windows(p, 1).max((2, 3)), exact=True)
        add("resize_image", [], lambda p: resized(p, 50, 11))
        add("resize_image", [], lambda p: resized(p, 9, 100))
        add("resize_image", [], lambda p: resized(p, 20, 111))
        matrix = [(0.75, -0.5, 1.25), (0.5, 1.125, -2.5)]
        add("warp_affine", [f"float3{row}" for row in matrix], lambda p: warped(p, matrix))

    def add_sharp_resizing(self, program, image, tolerance):
        for name, method in (("bicubic", Image.BICUBIC), ("lanczos", Image.LANCZOS)):
            for shape in ((50, 11), (9, 100), (80, 71)):
                reference = functools.partial(
                    resized, height=shape[0], width=shape[1], method=method
                )
                expect_by_plane(program, f"resize_{name}", image, [], reference, tolerance)

    def add_equalization(self, program, image, white, tolerance):
        reference = functools.partial(equalized, white=white)
        expect_by_plane(program, "equalize_histogram", image, [], reference, tolerance)

    def add_grey_routines(self, program, grey):
        slope, weights = np.array([-1, 0, 1]), np.array([1, 2, 1])
        gradient = correlate(grey, slope, weights) + 1j * correlate(grey, weights, slope)
        program.gives("sobel", [grey], "F", gradient, 1e-5)
        self.add_equalization(program, 0.3 + grey * grey / 2, 1, 1e-6)

    def add_holes(self, program):
        """NaN and infinity reach only the pixels in which they have a weight."""
        for hole in (np.nan, np.inf):
            spot = np.ones((5, 5), "f")
            spot[2, 2] = hole
            program.gives("resize_image", [spot], "f", spot)
            program.gives("warp_affine", [spot, "float3(1, 0, 0)", "float3(0, 1, 0)"], "f", spot)
            program.gives("separable_filter", [spot, *np.float32([[0, 1, 0]] * 2)], "f", spot)
            shifted = np.float32([[1, hole, hole, 1]])
            program.gives(
                "warp_affine", [spot, "float3(1, 0, .5)", "float3(0, 1, 2)"], "f", shifted
            )
            tripled = np.ones((15, 15))
            tripled[5:10, 5:10] = hole
            program.gives("resize_image", [spot], "f", tripled, 1e-6)
            wide = np.repeat(np.float32([[1, hole, 1]]), [247, 1, 247], axis=1)
            program.gives("resize_image", [wide], "f", [[1, 1, hole, 1, 1]], 1e-6)

        holes = self.random.choice(np.float32([1, 2, 3, np.inf, -np.inf, *[np.nan] * 4]), (30, 30))
        holes[:6, :6] = np.nan
        around = windows(holes, 1).reshape(30, 30, 9)
        program.gives("median3x3", [holes], "f", np.sort(around)[..., 4])
        program.gives("erode", [holes, 1], "f", np.fmin.reduce(around, axis=2))
        program.gives("dilate", [holes, 1], "f", np.fmax.reduce(around, axis=2))

    def add_long_sums(self, program):
        for shape in ((1000, 1000), (1, 10**6), (10**6, 1)):
            program.gives("resize_image", [np.full(shape, 0.7, "f")], "f", [[0.7]], 3e-7)
        corners = np.float32([[0, 0.25], [0.75, 1]])
        program.gives("box_blur", [corners, 2**31 - 1], "f", np.full((2, 2), 0.5), 1e-5)
        program.gives("gaussian_blur", [corners, 2e5], "f", np.full((2, 2), 0.5), 1e-5)
        program.gives("box_blur", [corners, 300], "f", windows(corners, 300).mean((2, 3)), 1e-5)
        program.gives("gaussian_blur", [corners, 100], "f", gaussian(corners, 100), 1e-5)

    def add_bells(self, program):
        for count in (0, 1, 4, 5):
            bell = np.exp(-0.5 * (np.arange(count) - (count - 1) / 2) ** 2)
            program.gives("gaussian_weights", [1], "f", bell / bell.sum(), 1e-7)
        for sigma in (0, 0.01):
            program.gives("gaussian_weights", [sigma], "f", [0, 0.5, 0.5, 0])

    def test_grey(self):
        program = Program("image.sk")
        for shape in ((1, 1), (37, 70)):
            grey = self.random.random(shape, np.float32)
            self.add_filters(program, grey, 1e-5)
            self.add_grey_routines(program, grey)
        self.add_holes(program)
        self.add_long_sums(program)
        self.add_bells(program)
        empty = np.zeros((0, 5), np.float32)
        program.gives("resize_image", [grey], "f", empty)
        program.gives("resize_image", [empty], "f", empty)
        program.gives("gaussian_blur", [empty, 2], "f", empty)
        program.gives("equalize_histogram", [empty], "f", empty)
        self.verify(program)

    def test_colour(self):
        program = Program("image.sk", CONVERSIONS)
        rgba = self.random.integers(0, 256, (37, 70, 4), np.uint8)
        self.add_filters(program, rgba, 0.505, "_rgba")
        program.gives("rgba_to_grey", [rgba], "f", rgba[..., :3] @ YCBCR[0] / 255, 1e-6)
        opaque = np.dstack([rgba[..., [0, 0, 0]], np.full(rgba.shape[:2], 255)])
        program.gives("grey_to_rgba", [rgba[..., 0] / np.float32(255)], np.uint8, opaque)
        pair, mean = np.uint8([[[255, 0, 0, 255], [0, 255, 0, 0]]]), np.zeros((1, 1, 4), np.uint8)
        pair, mean = program.stream(pair), program.stream(mean)
        program.call("premultiply_alpha", pair, pair)
        program.call("resize_image_rgba", pair, mean)
        program.gives("unpremultiply_alpha", [mean], np.uint8, [[[255, 0, 0, 128]]])

        colours = np.float32([*np.ndindex(2, 2, 2), *self.random.random((200, 3))])
        expected = [
            colours @ YCBCR.T + [0, 0.5, 0.5],
            colours,
            [colorsys.rgb_to_hsv(*colour) for colour in colours],
            [colorsys.hsv_to_rgb(*colour) for colour in colours],
            np.where(colours <= 0.04045, colours / 12.92, ((colours + 0.055) / 1.055) ** 2.4),
            colours,
        ]
        result = program.stream(np.zeros((6, *colours.shape), np.float32), "float3")
        program.call("convert", program.stream(colours, "float3"), result)
        program.expect(result, expected, 2e-6)
        self.verify(program)

    def test_other_pixel_types(self):
        """Only the types differ from the cases above, so the CPU is enough."""
        program = Program("image.sk")
        rgb = self.random.integers(0, 256, (37, 70, 3), np.uint8)
        deep = self.random.integers(0, 65536, (37, 70), np.uint16)
        pairs = self.random.random((37, 70, 2))
        for image, white, tolerance in ((rgb, 255, 0.505), (deep, 65535, 0.55), (pairs, 1, 1e-6)):
            self.add_filters(program, image, tolerance)
            self.add_equalization(program, image, white, tolerance)
        self.add_sharp_resizing(program, rgb, 0.505)
        expect_by_plane(program, "gaussian_blur", pairs, [2], lambda p: gaussian(p, 2), 1e-15)
        halves = pairs[..., 0].astype(np.float16)
        expect_by_plane(program, "gaussian_blur", halves, [2], lambda p: gaussian(p, 2), 2.5e-4)
        program.gives("rgba_to_grey", [rgb], np.uint16, rgb @ YCBCR[0] * 257, 0.51)
        program.gives("grey_to_rgba", [deep], np.uint8, np.dstack([deep / 257] * 3), 0.501)
        program.gives(
            "premultiply_alpha", [pairs], "d", pairs * [1, 0] * pairs[..., 1:] + pairs * [0, 1]
        )
        self.verify(program, ["cpu"])

    def test_sharp_resizing(self):
        program = Program("image.sk")
        grey = self.random.random((37, 70), np.float32)
        self.add_sharp_resizing(program, grey, 1e-5)
        grey[5, 5] = np.nan
        for name in ("bicubic", "lanczos"):
            program.gives(f"resize_{name}", [grey], "f", grey)
        self.verify(program)

    def test_an_optimised_blur_has_the_same_bits_everywhere(self):
        np.save(self.folder / "noise.npy", self.random.random((64, 64), np.float32))
        results = set()
        for level, backend in [("-O0", "cpu"), *(("-O2", each) for each in harness.backends())]:
            words = ["--library", "image", "gaussian_blur", "src=noise.npy", "sigma=2", "dst=o.npy"]
            self.skc("run", level, *words, backend=backend, env=QUICK_POCL)
            results.add((self.folder / "o.npy").read_bytes())
        self.assertEqual(len(results), 1)

    def test_integral_image(self):
        program = Program("image.sk")
        grey = self.random.random((37, 70), np.float32)
        deep = self.random.integers(0, 65536, (300, 500), np.uint16)
        rgb = self.random.integers(0, 256, (9, 5, 3), np.uint8)
        program.gives("integral_image", [grey], "f", grey.cumsum(0, float).cumsum(1), 1e-3)
        program.gives("integral_image", [grey[:0]], "f", grey[:0])
        program.gives("integral_image", [deep], "I", deep.cumsum(0).cumsum(1) % 2**32)
        program.gives("integral_image", [rgb], "f", rgb.cumsum(0).cumsum(1) / 255, 1e-5)
        self.verify(program, None if IS_THOROUGH else ["cpu"])

    def test_a_wrong_rank_names_the_routine_that_was_called(self):
        program = Program("image.sk")
        program.lines.append("float stack<3, 5, 6>; box_blur(stack, 1, stack);")
        self.verify_refusal(
            program, "box_blur: 'src' has shape <3, 5, 6>, but may have only 2 axes"
        )

    def test_a_negative_radius_is_refused(self):
        program = Program("image.sk")
        program.call("erode", np.zeros((2, 2), np.float32), -1, np.zeros((2, 2), np.float32))
        self.verify_refusal(program, "radius >= 0")
