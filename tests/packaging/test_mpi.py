"""The MPI smoother gives NumPy's field, with the same bits on any number of ranks."""

import harness
import numpy as np

SIZE, STEPS = 67, 9
ALLOW = {
    "OMPI_ALLOW_RUN_AS_ROOT": 1,
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": 1,
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "SK_THREADS": 1,
}


def reference():
    y, x = np.indices((SIZE, SIZE))
    field = ((x * 7 ^ y * 13) & 255) / 256
    for _ in range(STEPS):
        padded = np.pad(field, 1, mode="edge")
        rows = (padded[:-2] + 2 * padded[1:-1] + padded[2:]) / 4
        field = (rows[:, :-2] + 2 * rows[:, 1:-1] + rows[:, 2:]) / 4
    return field


class Smoother(harness.TestCase):
    @harness.needs("mpicc", "mpirun")
    def test_ranks_agree(self):
        self.skc("build", harness.EXAMPLES / "mpi/smoother.sk", env={"CC": "mpicc"})
        results = set()
        for ranks, backend in [(1, "cpu"), (2, harness.backends()[-1]), (4, "cpu")]:
            mpirun = ["mpirun", "--oversubscribe", "-n", ranks]
            run = self.command(*mpirun, "./smoother", SIZE, STEPS, "f", backend=backend, env=ALLOW)
            results.add((run.stdout, (self.folder / "f").read_bytes()))
        self.assertEqual(len(results), 1)
        printed, field = results.pop()
        np.testing.assert_allclose(np.frombuffer(field, "f4"), reference().ravel(), rtol=1e-5)
        self.assertAlmostEqual(float(printed.split()[1]), reference().mean(), places=5)
