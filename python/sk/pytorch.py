"""What the native call path asks of PyTorch, in each of its versions from 1.13."""

from collections.abc import Iterable
from typing import Any

import torch
from torch.autograd import forward_ad

to_dlpack = torch.utils.dlpack.to_dlpack
exchange = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
storage_of = getattr(torch.Tensor, "untyped_storage", None) or torch.Tensor._storage
storage_bytes, storage_offset = torch.UntypedStorage.nbytes, torch.Tensor.storage_offset
requires_grad, is_grad_enabled = torch.Tensor.requires_grad, torch.is_grad_enabled
is_neg, is_conj = torch.Tensor.is_neg, torch.Tensor.is_conj
forward_state, level_name = vars(forward_ad), "_current_level"  # below 0 if no tensor is dual

# One of these is true whenever this thread is being traced.
signs_of_tracing = (
    torch._C._is_tracing,
    torch._C._len_torch_dispatch_stack,
    torch._C._is_torch_function_mode_enabled,
)


def _public_stream(index: int) -> int:
    return torch.cuda.current_stream(index).cuda_stream


# The public query costs more than a whole call.
current_stream = getattr(torch._C, "_cuda_getCurrentRawStream", _public_stream)


def refuse_dual(tensor: Any) -> None:
    if forward_ad.unpack_dual(tensor).tangent is not None:
        raise ValueError("it is a dual tensor, and a kernel gives no tangent; use detach()")


def _is_making_a_graph() -> bool:
    from torch.fx.experimental import proxy_tensor

    if hasattr(proxy_tensor, "get_proxy_mode"):
        return proxy_tensor.get_proxy_mode() is not None
    modes = torch.utils._python_dispatch._get_current_dispatch_mode_stack()
    return any(isinstance(mode, proxy_tensor.ProxyTorchDispatchMode) for mode in modes)


def refuse_tracing() -> None:
    if torch._C._is_tracing() or _is_making_a_graph():
        raise ValueError(
            "PyTorch is tracing it, and the trace would leave the kernel out; "
            "make the call inside a torch.library custom operator"
        )


def _write_nothing(tensors: Iterable[Any]) -> None:
    """Views share their version, and a write to an empty one counts."""
    for tensor in tensors:
        if not tensor.is_inference():
            tensor.detach().as_strided((0,), (1,)).zero_()


increment_versions = torch._C._increment_version if torch.__version__ >= "2.5" else _write_nothing
