"""Peers on an NVIDIA GPU that are not PyTorch: the functions in peers/*.cu, and JAX."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import builds
import torch
from libsk import extents_of
from torch import Tensor
from workload import Call, Peer, lazily

FILES = {"CUB": "cub", "CUDA": "handwritten"}


def native(peer: str, function: str, size: int, *tensors: Tensor) -> Call:
    """The last tensor is the result."""

    def make() -> Call:
        call, sizes = ctypes.CDLL(str(builds.cuda_peers(FILES[peer])))[function], extents_of([size])
        addresses = (ctypes.c_void_p * len(tensors))(*(tensor.data_ptr() for tensor in tensors))

        def checked() -> Tensor:
            if call(addresses, sizes):
                raise builds.BenchError(f"{peer}'s {function} failed")
            return tensors[-1]

        return checked

    return lazily(make)


def jax_peer(formula: Callable[[Any], Any], image: Tensor) -> Peer:
    def make() -> Call:
        import jax

        return functools.partial(jax.jit(formula), jax.numpy.from_dlpack(image))

    return Peer(lazily(make), lambda result: torch.from_dlpack(result.block_until_ready()))
