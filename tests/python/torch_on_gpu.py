"""CUDA graphs, streams and threads under PyTorch."""

import concurrent.futures
import sys
import time
import unittest
from pathlib import Path

import sk
import torch

HERE = Path(__file__).parent
kernels, more = sk.load(HERE / "kernels.sk"), sk.load(HERE / "on_gpu.sk")
plain = sk.load(HERE / "on_gpu.sk", options=["-O0"])


def full(value, *shape):
    return torch.full(shape or (1 << 16,), float(value), device="cuda")


def captured(call, warm_up=True):
    """PyTorch's recipe: the graph, and what the captured call returned."""
    if warm_up:
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            call()
        torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = call()
    return graph, result


def free_bytes():
    torch.cuda.synchronize()
    return torch.cuda.mem_get_info()[0]


class Graphs(unittest.TestCase):
    def test_every_kind_of_step_replays_on_new_values(self):
        for warm_up in [False, True]:
            x = torch.rand(256, 256, device="cuda")
            graph, results = captured(lambda x=x: more.assorted(x), warm_up)
            for _ in range(3):
                x.uniform_()
                graph.replay()
                self.assertTrue(all(map(torch.equal, results, more.assorted(x))))

    def test_allocated_and_packed_outputs_start_afresh(self):
        values, planar = torch.ones(9, dtype=torch.int32, device="cuda"), full(1, 2, 50).T
        graph, (counts, moved) = captured(
            lambda: (kernels.tally(values, 2), kernels.shift(planar, (1, 2)))
        )
        for turn in range(2):
            planar.fill_(turn)
            graph.replay()
            self.assertEqual((counts.tolist(), moved[-1].tolist()), ([0, 9], [turn + 1, turn + 2]))

    def test_both_passes_replay(self):
        x = full(1).requires_grad_()
        step = lambda: torch.autograd.grad(kernels.saxpy(2, x, x).square().sum(), x)
        graph, (d_x,) = captured(step)
        for turn in range(2):
            x.detach().fill_(turn)
            graph.replay()
            self.assertTrue((d_x == 18 * turn).all())

    @unittest.skipIf(torch.__version__ < "2.10", "needs PyTorch 2.10")
    def test_the_graphs_of_torch_compile(self):
        def mean_of_five(a, x):
            y = x + 1
            kernels.saxpy(2, y, y, y)
            return kernels.add(kernels.saxpy(a, x + 1, y)) / len(x)

        compiled = torch.compile(mean_of_five, mode="reduce-overhead", fullgraph=True)
        for turn in range(4):
            self.assertEqual(compiled(full(2, 1), full(turn)), 5 * (turn + 1))

    def test_a_replay_leaves_other_calls_alone(self):
        x, other = full(1), full(10)
        graph, (_, replayed) = captured(lambda: plain.staged(x, 0))
        with torch.cuda.stream(torch.cuda.Stream()):
            _, y = plain.staged(other, 100_000_000)
        time.sleep(0.03)
        with torch.cuda.stream(torch.cuda.Stream()):
            graph.replay()
        torch.cuda.synchronize()
        self.assertTrue((y == 40).all() and (replayed == 4).all())

    def test_a_deleted_graph_gives_its_memory_back(self):
        x, y, free = full(1, 1 << 26), full(0, 1 << 26), []
        for _ in range(8):
            graph, _ = captured(lambda: plain.staged(x, 0, y=y), warm_up=False)
            graph.replay()
            free.append(free_bytes())
            del graph
            time.sleep(0.05)
        self.assertLess(free[0] - free[-1], 3 << 28)

    def test_a_large_constant_is_kept(self):
        y = full(0)
        graph, _ = captured(lambda: more.look({"v": [3] * 1100}, y))
        for _ in range(8):
            more.look({"v": [5] * 1100}, y)
        graph.replay()
        self.assertTrue((y == 3).all())

    def test_what_cannot_be_captured_says_so(self):
        x = full(1)

        def calls():
            for entry, *arguments in [
                (kernels.add, x),
                (kernels.keep, x, 2),
                (kernels.positive, x),
                (kernels.split, x, 1),
                (plain.assorted, x.view(256, 256)),
                (more.halve_until_small, x.clone()),
            ]:
                self.assertRaisesRegex(sk.Error, "cannot be captured", entry, *arguments)
            return kernels.saxpy(2, x, x)

        graph, y = captured(calls, warm_up=False)
        graph.replay()
        self.assertTrue((y == 3).all())


class Streams(unittest.TestCase):
    def test_threads_keep_their_own_streams(self):
        def work(number):
            with torch.cuda.stream(torch.cuda.Stream()):
                for turn in range(1, 100):
                    count, value = (1 << 25) - turn - number, number + turn
                    kept = kernels.keep(full(value, count), 1e6)
                    self.assertTrue(len(kept) == count and (kept == value).all())

        self.addCleanup(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(1e-5)
        list(concurrent.futures.ThreadPoolExecutor(2).map(work, (0, 1000)))

    def test_a_switch_waits_for_our_own_work_and_no_other(self):
        for former in [torch.cuda.default_stream(), torch.cuda.Stream()]:
            x, y, z, other = full(1), full(0), full(0), torch.cuda.Stream()
            kernels.saxpy(0, y, y, z)
            torch.cuda._sleep(1)
            torch.cuda.synchronize()
            with torch.cuda.stream(former):
                torch.cuda._sleep(50_000_000)
                kernels.saxpy(1, x, x, y)
                torch.cuda._sleep(1_000_000_000)
            with torch.cuda.stream(other):
                kernels.saxpy(1, y, y, z)
            other.synchronize()
            self.assertFalse(former.query())
            self.assertTrue((z == 4).all())

    def test_a_large_stack_is_given_back_and_a_graph_still_has_one(self):
        x, free = full(1, 256), free_bytes()
        for _ in range(2):
            self.assertTrue((more.roomy(x) == 2).all())
        self.assertLess(free - free_bytes(), 1 << 30)
        graph, y = captured(lambda: more.roomy(x))
        for turn in range(2):
            more.roomy(x.fill_(turn))
            graph.replay()
            self.assertTrue((y == 2 * turn).all())


if __name__ == "__main__":
    unittest.main()
