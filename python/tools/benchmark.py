"""Times a warm call beside PyTorch's, and loading from the cache. Needs sk, PyTorch and a GPU."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path

import sk
import torch

SOURCE = Path(__file__).resolve().parents[2] / "examples" / "blas.sk"


def seconds(action: Callable[[], object], calls: int) -> float:
    rounds = []
    for _ in range(9):
        torch.cuda.synchronize()
        started = time.perf_counter()
        for _ in range(calls):
            action()
        torch.cuda.synchronize()
        rounds.append((time.perf_counter() - started) / calls)
    return statistics.median(rounds)


def main() -> None:
    blas = sk.load(SOURCE)
    x, y, result = (torch.rand(1024, device="cuda") for _ in range(3))
    blas.saxpy(2, x, y, result)
    assert torch.equal(result, 2 * x + y)
    ours = seconds(lambda: blas.saxpy(2, x, y, result), 2000)
    theirs = seconds(lambda: torch.add(y, x, alpha=2, out=result), 2000)
    print(f"warm call: {ours * 1e6:.1f} us; torch.add {theirs * 1e6:.1f} us; {ours / theirs:.2f} x")
    print(f"cached load: {seconds(lambda: sk.load(SOURCE), 1) * 1e3:.1f} ms")


if __name__ == "__main__":
    main()
