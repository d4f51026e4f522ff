"""What the native call path asks of PyTorch, in each of its versions from 1.13."""

import functools
import importlib
from collections.abc import Iterable
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode

from sk import arrays
from sk.templates import Routine

has_operators = torch.__version__ >= "2.6"
to_dlpack = torch.utils.dlpack.to_dlpack
exchange = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
storage_of = getattr(torch.Tensor, "untyped_storage", None) or torch.Tensor._storage
storage_bytes, storage_offset = torch.UntypedStorage.nbytes, torch.Tensor.storage_offset
requires_grad, is_grad_enabled = torch.Tensor.requires_grad, torch.is_grad_enabled
is_neg, is_conj = torch.Tensor.is_neg, torch.Tensor.is_conj
is_transforming = getattr(torch._C, "_are_functorch_transforms_active", lambda: False)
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


def may_be_dual() -> bool:
    return forward_state[level_name] >= 0


def refuse_dual(tensor: Any) -> None:
    if may_be_dual() and forward_ad.unpack_dual(tensor).tangent is not None:
        raise ValueError("it is a dual tensor, and a kernel gives no tangent; use detach()")


class Tracer(TorchDispatchMode):
    """A mode of the package's own, which must see calls as operators."""


def _is_making_a_graph() -> bool:
    from torch.fx.experimental import proxy_tensor

    if hasattr(proxy_tensor, "get_proxy_mode"):
        return proxy_tensor.get_proxy_mode() is not None
    modes = torch.utils._python_dispatch._get_current_dispatch_mode_stack()
    return any(isinstance(mode, proxy_tensor.ProxyTorchDispatchMode) for mode in modes)


def _is_faking() -> bool:
    keys = getattr(torch._C, "_TorchDispatchModeKey", None)
    return keys is not None and torch._C._get_dispatch_mode(keys.FAKE) is not None


def is_tracing() -> bool:
    """Other modes only watch, and a call goes past them."""
    if not any([sign() for sign in signs_of_tracing]):
        return False
    is_ours = isinstance(_get_current_dispatch_mode(), Tracer)
    return is_ours or torch._C._is_tracing() or _is_faking() or _is_making_a_graph()


@functools.cache
def _calls() -> Any:
    return importlib.import_module("sk.pytorch.calls")


def make_call(entry: Any, bound: list[Any]) -> Any:
    return _calls().make(entry, bound)


def _write_nothing(tensors: Iterable[Any]) -> None:
    """Views share their version, and a write to an empty one counts."""
    for tensor in tensors:
        if not tensor.is_inference():
            tensor.detach().as_strided((0,), (1,)).zero_()


increment_versions = torch._C._increment_version if torch.__version__ >= "2.5" else _write_nothing


def hide_from_compiler(*functions: Any) -> None:
    """Where a call is left out of a graph, torch.compile would compile what the call runs."""
    frames = getattr(getattr(torch._C, "_dynamo", None), "eval_frame", None)
    if frames and hasattr(frames, "set_code_exec_strategy"):
        skip = frames._FrameAction.SKIP
        for function in functions:
            frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))


hide_from_compiler(arrays.allocate, arrays.convert, Routine.__call__, make_call, refuse_dual)
