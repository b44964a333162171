"""CUDA cards for a torch that has none, to catch tensors on the wrong device.

The numbers stay in main memory. A register says which card each storage is on, and every torch
call is checked against it, so views and parameters need no care. Kernels, memory, NCCL and the
inside of a backward pass are not simulated.
"""

from contextlib import contextmanager
from types import SimpleNamespace
from weakref import WeakKeyDictionary

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

HOST = torch.device("cpu")
MEMORY = 80 * 10**9
MAY_MIX = {
    "copy_",
    "backward",
    "expand_as",
    "view_as",
    "reshape_as",
    "__set__",
    "_has_compatible_shallow_copy_type",
}
"""Calls that take tensors from several devices. A result lies with the first."""


class WrongDevice(Exception):
    """Not a RuntimeError or TypeError, which the code under test might catch."""


class Cards(TorchFunctionMode):
    def __init__(self, count):
        super().__init__()
        self.count, self.current = count, 0
        self.register = WeakKeyDictionary()
        self.used = set()
        """The number of each card that has been given a tensor."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), dict(kwargs or {})
        if name == "__get__":
            return self._attribute(function, args[0])
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._moved(name, *args, **kwargs)
        if name in ("device", "_parse_to"):
            return function(*args, **kwargs)
        if kwargs.get("device") is not None:
            return self._made(function, args, kwargs)
        if name in ("__getitem__", "__setitem__"):
            device = self._indexed(*args)
        elif name in MAY_MIX:
            device = self.where(args[0])
        else:
            device = self._shared(name, tensors_in(args) + tensors_in(kwargs))
        needs_host = name in ("numpy", "__array__") or kwargs.get("generator") is not None
        if needs_host and device != HOST:
            raise WrongDevice(f"{name} needs the CPU, and was given a tensor on {device}.")
        return self._put(function(*args, **kwargs), device)

    def where(self, tensor):
        if not isinstance(tensor, torch.Tensor) or tensor.layout != torch.strided:
            return HOST
        return self.register.get(tensor.untyped_storage(), HOST)

    def named(self, device):
        device = torch.device(f"cuda:{device}" if isinstance(device, int) else device)
        if device.type != "cuda":
            return device
        index = self.current if device.index is None else device.index
        if index >= self.count:
            raise WrongDevice(f"There is no {device}.")
        return torch.device("cuda", index)

    def choose(self, device):
        self.current = self.named(device).index

    def _put(self, result, device):
        if device.type == "cuda":
            for tensor in tensors_in(result):
                if tensor.layout == torch.strided and not tensor.is_meta:
                    self.register[tensor.untyped_storage()] = device
                    self.used.add(device.index)
        return result

    def _attribute(self, getter, tensor):
        name, device = getattr(getter.__self__, "__name__", ""), self.where(tensor)
        answers = {"device": device, "is_cuda": True, "is_cpu": False}
        if device != HOST and name in answers:
            return answers[name]
        return self._put(getter(tensor), device)

    def _moved(self, name, tensor, *args, **kwargs):
        device, dtype = HOST if name == "cpu" else None, kwargs.get("dtype")
        if name == "cuda":
            device = self.named("cuda")
        for given in (*args, kwargs.get("device")):
            if isinstance(given, torch.Tensor):
                device, dtype = self.where(given), given.dtype
            elif isinstance(given, torch.dtype):
                dtype = given
            elif given is not None and not isinstance(given, bool):
                device = self.named(given)
        if tensor.is_meta or (device and device.type == "meta"):
            return tensor.to("meta", dtype)
        device = device or self.where(tensor)
        copy = kwargs.get("copy", False) or device != self.where(tensor)
        return self._put(tensor.to(dtype or tensor.dtype, copy=copy), device)

    def _made(self, function, args, kwargs):
        device = self.named(kwargs["device"])
        if device.type == "cuda":
            if kwargs.get("generator") is not None:
                raise WrongDevice(f"A generator of the CPU cannot draw on {device}.")
            kwargs["device"] = HOST
        made = function(*args, **kwargs)
        if isinstance(made, torch.Tensor) and self.where(made) != device and not made.is_meta:
            made = made.detach().clone().requires_grad_(made.requires_grad)  # it may share memory
        return self._put(made, device)

    def _indexed(self, tensor, index, value=None):
        """Indices may lie on the CPU. A value may too, unless lists or arrays pick its places."""
        device = self.where(tensor)
        if any(self.where(part) not in (HOST, device) for part in tensors_in(index) if part.ndim):
            raise WrongDevice(f"A tensor on {device} was indexed from another card.")
        parts = index if isinstance(index, tuple) else [index]
        picks = any(isinstance(part, list | np.ndarray | torch.Tensor) for part in parts)
        if picks and isinstance(value, torch.Tensor):
            self._shared("__setitem__", [tensor, value])
        return device

    def _shared(self, name, tensors):
        """The one device of a call. A single number on the CPU goes with any."""
        devices = {self.where(t) for t in tensors if t.ndim or self.where(t) != HOST}
        if len(devices) > 1:
            raise WrongDevice(f"{name} was given tensors on {sorted(map(str, devices))}.")
        return devices.pop() if devices else HOST


def tensors_in(value):
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, tuple | list | dict):
        parts = value.values() if isinstance(value, dict) else value
        return [tensor for part in parts for tensor in tensors_in(part)]
    return []


@contextmanager
def simulated_cards(count):
    """Within this, torch in this thread sees so many cards."""
    cards = Cards(count)
    answers = {
        "is_available": True,
        "device_count": count,
        "is_bf16_supported": True,
        "get_device_name": "Simulated card",
        "get_device_capability": (9, 0),
        "get_device_properties": SimpleNamespace(total_memory=MEMORY),
        "get_arch_list": ["sm_90"],
        "mem_get_info": (MEMORY, MEMORY),
        "is_current_stream_capturing": False,
        "get_rng_state_all": [],
        "set_rng_state_all": None,
        "manual_seed_all": None,
        "synchronize": None,
    }
    with pytest.MonkeyPatch.context() as patch, cards:
        for name, answer in answers.items():
            patch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
        patch.setattr(torch.cuda, "set_device", cards.choose)
        patch.setattr(torch.cuda, "current_device", lambda: cards.current)
        patch.setenv("HF_DEACTIVATE_ASYNC_LOAD", "1")  # other threads would see no cards
        yield cards
