"""Recovers a lens's two coefficients from a photograph of a known chart, with torch.optim.

The kernels are those of fit_lens.sk. It writes the chart before and after the correction:
python examples/fit_lens.py SIZE
"""

import sys
from pathlib import Path

import sk
import torch

TRUTH = (-0.2, 0.05)


def main(side: int = 240) -> None:
    kernels = sk.load(Path(__file__).with_suffix(".sk"))
    photo, ideal = torch.empty(2, side, side, device="cuda" if torch.cuda.is_available() else "cpu")
    kernels.photograph(TRUTH, photo)
    kernels.photograph((0, 0), ideal)

    k = torch.zeros(2, requires_grad=True)  # a constant is read on the host, so it stays there
    optimiser = torch.optim.SGD([k], lr=0.01, momentum=0.9)
    for step in range(401):
        optimiser.zero_grad()
        loss = torch.nn.functional.mse_loss(kernels.straighten(photo, k), ideal)
        loss.backward()
        if step % 100 == 0:
            print(f"step {step:3}: k = {k[0]:7.4f}, {k[1]:7.4f}; loss {loss:.6f}")
        optimiser.step()
    torch.testing.assert_close(k.detach(), torch.tensor(TRUTH), rtol=0, atol=0.6 / side)

    both = torch.cat([photo, kernels.straighten(photo, k.detach())], dim=1)
    pixels = both.mul(255).round().byte().cpu().numpy().tobytes()
    Path("fit_lens.pgm").write_bytes(f"P5\n{2 * side} {side}\n255\n".encode() + pixels)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
