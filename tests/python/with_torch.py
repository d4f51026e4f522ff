"""with_torch.py sk|torch: checks GPU tensors in a process where that library starts CUDA first."""

import importlib
import importlib.util
import sys
from pathlib import Path

import numpy as np
import sk

kernels = sk.load(Path(__file__).with_name("kernels.sk"))
if sys.argv[1] == "sk":
    sk.use_device("cuda")
    assert kernels.add(np.ones(5, "f4")) == 5
torch = importlib.import_module("torch")


def refused(*arguments):
    try:
        kernels.saxpy(2, *arguments)
    except sk.ArgumentError as error:
        return str(error)
    raise AssertionError("the call was accepted")


x = torch.arange(300 * 200, device="cuda", dtype=torch.float32).reshape(300, 200)
result = torch.empty(200, 300, device="cuda")
kernels.saxpy(2, x.T, x.T, result)
assert torch.equal(result, 3 * x.T)
assert kernels.add(torch.ones(1000, device="cuda")) == 1000
assert torch.equal(kernels.keep(x.flatten(), 3), x[0, :3])

# On any other stream the kernel would run long before its input is filled.
side, y = torch.cuda.Stream(), torch.zeros_like(x)
kernels.saxpy(2, y.fill_(0), y, y)  # loading a kernel may wait for the device
torch.cuda.synchronize()
with torch.cuda.stream(side):
    torch.cuda._sleep(200_000_000)
    y.fill_(1)
    kernels.saxpy(2, y, y, y)
    assert not side.query(), "the call waited for the device"
    assert bool((y == 3).all())

assert "'x': its dtype is float64" in refused(x.double(), x, y)
assert "'y': it is on the host" in refused(x, x.cpu(), y)
assert "'x': it requires a gradient" in refused(x.clone().requires_grad_(), x, y)
for place in ["cpu", "cuda"]:
    a, needy = torch.tensor(2.0, device=place, requires_grad=True), y.clone().requires_grad_()
    total = kernels.add(kernels.saxpy(a, needy, needy))
    total.backward()
    assert total.is_cuda and a.grad == y.sum() and bool((needy.grad == 3).all())
on_host = torch.ones(4)
kernels.saxpy(2, on_host, on_host, on_host)
assert on_host.tolist() == [3] * 4

if importlib.util.find_spec("cupy"):
    cupy = importlib.import_module("cupy")
    for _ in range(3):
        with cupy.cuda.Stream(non_blocking=True):
            z = cupy.asarray(np.float32([1, 2]))
            kernels.saxpy(2, z, z, z)
            assert z.get().tolist() == [3, 6]
            assert kernels.keep(z, 4).get().tolist() == [3]
