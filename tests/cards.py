"""Two pretend CUDA cards. The work is done by the CPU, and fails where cards would refuse it.

A tensor's storage carries the name of its card, so views share it. This finds tensors on the wrong
device. It says nothing of CUDA's kernels, its memory or its speed.
"""

from contextlib import contextmanager
from unittest.mock import patch

import torch
from accelerate import dispatch_model
from torch import Tensor
from torch.overrides import TorchFunctionMode

from interp.model.checkpoint import Checkpoint
from interp.model.engine import hardware

CPU, CARDS = torch.device("cpu"), [torch.device("cuda", index) for index in range(2)]
_PROPERTIES = {
    "device": lambda device: device,
    "is_cpu": lambda device: device == CPU,
    "is_cuda": lambda device: device != CPU,
}
# These take tensors from any device. Their result lies with the first, or where `device=` says.
_MAY_MIX = {"copy_", "view_as", "expand_as", "reshape_as", "new_tensor", "backward", "__set__"}
_MAY_MIX |= {"_has_compatible_shallow_copy_type", "__deepcopy__", "_parse_to"}


def _device_of(tensor):
    return getattr(tensor.untyped_storage(), "card", CPU)


def _tensors(things):
    for thing in things:
        if isinstance(thing, Tensor):
            yield thing
        elif type(thing) is not slice and isinstance(thing, (list, tuple)):
            yield from _tensors(thing)


def _label(result, device):
    for tensor in _tensors([result]) if device.type == "cuda" else ():
        tensor.untyped_storage().card = CARDS[device.index or 0]
    return result


def _moved(tensor, device, converted):
    device = CARDS[device.index or 0] if device.type == "cuda" else device
    shares_storage = converted.untyped_storage() is tensor.untyped_storage()
    is_stale = shares_storage and device != _device_of(tensor)
    return _label(converted.clone() if is_stale else converted, device)


def _common_device(name, tensors):
    """A CPU's single number may join any device's work."""
    devices = {device for t in tensors if (device := _device_of(t)) is not CPU or t.ndim}
    if len(devices) > 1:
        raise RuntimeError(f"{name} mixes {' and '.join(sorted(map(str, devices)))}")
    return devices.pop() if devices else CPU


def _indexed_device(name, tensor, index, *value):
    """Indices may be the CPU's. A value may be any device's, unless it is scattered."""
    indices = index if isinstance(index, tuple) else (index,)
    on_cards = [t for t in _tensors(indices) if t.ndim and _device_of(t) is not CPU]
    scatters = any(isinstance(i, list) or getattr(i, "ndim", 0) for i in indices)
    values = [t for t in _tensors(value) if scatters and t.ndim]
    return _common_device(name, [tensor, *on_cards, *values])


class PretendCards(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        if name == "__get__":
            asked, device = getattr(function.__self__, "__name__", ""), _device_of(args[0])
            if asked in _PROPERTIES and device is not CPU:
                return _PROPERTIES[asked](device)
            return _label(function(*args), device)
        if name in ("numpy", "__array__") and _device_of(args[0]) is not CPU:
            raise TypeError(f"can't convert a {_device_of(args[0])} tensor to numpy")
        if name == "cpu":
            return _moved(args[0], CPU, args[0])
        if name in ("to", "type_as"):
            tensor, copy = args[0], kwargs.pop("copy", False)
            device, dtype, *_ = torch._C._nn._parse_to(*args[1:], **kwargs)
            if isinstance(like := args[1] if args[1:] else None, Tensor) and not like.is_meta:
                device = _device_of(like)
            if device and device.type == "meta":
                return function(*args, **kwargs)
            converted = tensor.to(dtype or tensor.dtype, copy=copy)
            return _moved(tensor, device or _device_of(tensor), converted)
        if name == "histc":  # transformers gives it integers on a card, which the CPU's refuses.
            return _label(function(args[0].float(), *args[1:], **kwargs), _device_of(args[0]))
        if function is torch.autograd.grad:
            slopes = function(*args, **kwargs)
            return tuple(map(_label, slopes, map(_device_of, _tensors(args[1:2]))))

        tensors = _tensors([*args, *kwargs.values()])
        if name in ("__getitem__", "__setitem__"):
            device = _indexed_device(name, *args)
        elif name in _MAY_MIX:
            device = next(map(_device_of, tensors), CPU)
        else:
            device = CPU if name == "tensor" else _common_device(name, tensors)
        if kwargs.get("device") is not None and name != "_parse_to":
            device = torch.device(kwargs["device"])
            kwargs["device"] = CPU if device.type == "cuda" else device
            if name == "as_tensor" and isinstance(args[0], Tensor):
                return _moved(args[0], device, function(*args, **kwargs))
        if device.type == "cuda" and (kwargs.get("generator") or name.endswith("_for_cpu")):
            raise RuntimeError(f"{name} mixes {device} with a generator or kernel of the CPU")
        return _label(function(*args, **kwargs), device)


def _spread(model):
    """As `device_map="auto"` does: the later half of the blocks, and the output, on card 1."""
    base = model.base_model_prefix
    places = {name: "cuda:1" for name, _ in model.named_children() if name != base}
    for name, part in model.base_model.named_children():
        if isinstance(part, torch.nn.ModuleList):
            places |= {f"{base}.{name}.{n}": f"cuda:{2 * n // len(part)}" for n in range(len(part))}
        else:
            places[f"{base}.{name}"] = "cuda:1" if "norm" in name or "ln" in name else "cuda:0"
    return dispatch_model(model, places)


@contextmanager
def pretend_cards(spread=True, free=(2**31, 2**31)):
    """Two cards with `free` bytes. With `spread`, a model for the CPU goes on both of them."""
    load = Checkpoint.load

    def load_on_cards(checkpoint, device, dtype, device_map=None):
        # transformers reads weights in threads, which a mode does not reach.
        model = load(checkpoint, CPU, dtype)
        return _spread(model) if device_map or (spread and device == CPU) else model.to(device)

    def choose(name):
        return CPU if name == "auto" else torch.device(name)

    with (
        patch.object(Checkpoint, "load", load_on_cards),
        patch.multiple(hardware, choose_device=choose, _MAX_POOL_TOKENS=2**15),
        patch.object(torch.cuda, "mem_get_info", lambda card: (free[card.index], 2**33)),
        patch.object(torch.cuda, "get_device_capability", lambda card: (9, 0)),
        PretendCards(),
    ):
        yield
