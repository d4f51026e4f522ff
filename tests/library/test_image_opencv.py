"""<image.sk> against OpenCV, within the tolerances that docs/library.md states."""

import sys

import harness
import numpy as np
from calls import LibraryTest, Program

sys.path.append(str(harness.ROOT / "build/opencv"))
import cv2  # noqa: E402

HOMOGRAPHY = np.array([[0.9, 0.2, -3], [-0.1, 1.1, 2], [0.002, -0.003, 1]])
CAMERA = np.array([[80, 0, 33.5], [0, 75, 20.25], [0, 0, 1]])
LENS = np.array([[-0.3, 0.1, 0.01, -0.02, 0.05, 0.02, -0.04, 0.03, 0.01, 0.02, -0.01, 0.03]])


def snake(size):
    """One faint line that winds over the whole image, and is bright only in its last row."""
    image = np.zeros((size, size), np.uint8)
    rows = range(4, size - 4, 8)
    corners = [(x, y) for i, y in enumerate(rows) for x in (4, size - 5)[:: (-1) ** i]]
    cv2.polylines(image, [np.int32(corners)], False, 40, 2)
    image[-12:] = image[-12:] * np.interp(range(size), [50, 150, 250], [1, 6, 1])
    return image


class OpenCV(LibraryTest):
    def photo(self, *shape):
        noise = cv2.GaussianBlur(self.random.normal(size=shape), (0, 0), 2)
        return np.uint8((noise - noise.min()) / np.ptp(noise) * 255)

    def add_routines(self, program, image):
        """OpenCV works on floats here, so a byte may be off by the half that rounding costs."""
        white = 255 if image.dtype == np.uint8 else 1
        floats, (height, width) = np.float32(image), image.shape[:2]

        def add(name, arguments, expected, tolerance=1e-5, source=image):
            error = tolerance * white + (0.5 if white == 255 else 0)
            expected = expected.clip(0, 255) if white == 255 else expected
            program.gives(name, [source, *arguments], image.dtype, expected, error)

        weights = np.float32(self.random.uniform(-0.1, 0.25, (4, 3)))
        repeat = {"borderType": cv2.BORDER_REPLICATE}
        add("filter2d", [weights], cv2.filter2D(floats, -1, weights, **repeat))
        smoothed = cv2.bilateralFilter(floats, 7, 0.125 * white, 2, **repeat)
        add("bilateral_filter", [3, 0.125, 2], smoothed, 1e-4)
        add("pyramid_down", [], cv2.pyrDown(floats))
        add("pyramid_up", [], cv2.pyrUp(floats))
        add("pyramid_up_to", [], cv2.pyrUp(floats)[:-1, :-1])

        # OpenCV rounds positions to 1/32 of a pixel, so those of remap are such multiples. The
        # others are up to 1/64 off along each axis, perhaps at a step from 0 to white.
        positions = np.float32(self.random.integers(-64, 72 * 32, (9, 31, 2)) / 32)
        add("remap", [positions], cv2.remap(floats, positions, None, cv2.INTER_LINEAR))
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        warped = cv2.warpPerspective(floats, HOMOGRAPHY, (width + 5, height), flags=flags)
        add(
            "warp_perspective",
            [f"float3{tuple(row)}" for row in HOMOGRAPHY.tolist()],
            warped,
            1 / 32,
        )
        for lens in (LENS, LENS[:, :5], LENS[0, :4]):
            add("undistort", [CAMERA, lens], cv2.undistort(floats, CAMERA, lens), 1 / 32)

    def add_lens_positions(self, program):
        """Interpolating an image of positions gives them back, which checks every coefficient."""
        ramps = np.float32(np.dstack(np.meshgrid(range(70), range(41))))
        expected, _ = cv2.initUndistortRectifyMap(
            CAMERA, LENS, None, CAMERA, (70, 41), cv2.CV_32FC2
        )
        result = program.stream(np.zeros_like(ramps))
        program.call("undistort", ramps, CAMERA, LENS, result)
        inside = ((expected >= 0) & (expected <= [69, 40])).all(axis=2)
        self.assertGreater(inside.mean(), 0.9)
        program.expect(result, expected[inside], 1e-4, lambda values: values[inside])

    def add_edges(self, program, image, low, high):
        expected = cv2.Canny(image, low, high, L2gradient=True)
        program.gives("canny", [image, low / 255, high / 255], np.uint8, expected)
        return expected

    def test_grey(self):
        program = Program("image.sk")
        self.add_routines(program, np.float32(self.photo(41, 70) / 255))
        for image in (self.photo(90, 120), self.photo(90, 120) // 64 * 64, self.photo(1, 9)):
            for low, high in ((20, 100), (60, 60), (0, 2000)):
                self.add_edges(program, image, low, high)
        self.assertGreater(np.count_nonzero(self.add_edges(program, snake(300), 50, 400)), 15000)
        program.gives("canny", [np.zeros((0, 4), np.uint8), 0, 1], np.uint8, np.zeros((0, 4)))
        self.verify(program)

    def test_colour_and_holes(self):
        program = Program("image.sk")
        self.add_routines(program, self.photo(41, 70, 3))
        self.add_edges(program, self.photo(90, 120, 3), 40, 90)
        self.add_lens_positions(program)
        for hole in (np.nan, np.inf):
            spot = np.ones((5, 5), "f")
            spot[2, 2] = hole
            program.gives("bilateral_filter", [spot, 2, 0.5, 2], "f", spot, 1e-6)
            program.gives("filter2d", [spot, np.float32(np.diag([0, 1, 0]))], "f", spot)
            program.gives("remap", [spot, np.full((1, 1, 2), hole, "f")], "f", [[0]])
        self.verify(program, ["cpu"])
