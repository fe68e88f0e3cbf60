"""A stand-in for a GPU that computes on the CPU, and labels each tensor as the host's or the device's.

It refuses what CUDA refuses, and notes what would make the host wait for a real device.
"""

import weakref
from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

from factory.synthesis.matching import colors
from factory.synthesis.models.freeman_simoncelli import gamut
from factory.synthesis.pyramid import whitening

aten = torch.ops.aten
DEVICE = torch.device("meta")  # only as a name: these tensors do have values
_COPIES = {aten._to_copy.default, aten.copy_.default}
_INDEXING = {aten.index.Tensor, aten.index_put_.default, aten.index_put.default, aten._index_put_impl_.default}
_SYNCS = ("_local_scalar_dense", "nonzero", "unique", "masked_select", "equal", "repeat_interleave.Tensor", "linalg_")


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset()} if not held.is_sparse else {}
        tensor = torch.Tensor._make_wrapper_subclass(cls, held.shape, dtype=held.dtype, device=DEVICE, **layout)
        tensor.held = held
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator, types, arguments=(), options=None):
        raise AssertionError(f"{operator} was called outside `labeled_device`")

    def tolist(self):
        return self.cpu().tolist()


class Labels(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.waits = []  # the names of the operators that synchronized or transferred
        self.peak_bytes = 0
        self._live_bytes = {}  # by the address of each storage on the device

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        options = dict(options or {})
        tensors = [leaf for leaf in tree_leaves((arguments, options)) if isinstance(leaf, torch.Tensor)]
        uses_device = any(isinstance(tensor, OnDevice) for tensor in tensors)
        ends_on_device = options["device"] == DEVICE if options.get("device") else uses_device
        if not (uses_device or ends_on_device):
            return operator(*arguments, **options)
        self._judge(operator, tensors, ends_on_device)

        held_arguments, held_options = tree_map_only(OnDevice, lambda tensor: tensor.held, (arguments, options))
        if "device" in options:
            held_options["device"] = torch.device("cpu")
        if operator is aten._conj.default:  # operators that are called from here would ignore a lazy conjugate
            operator = aten._conj_physical.default
        result = operator(*held_arguments, **held_options)
        if not ends_on_device or (operator is aten.copy_.default and not isinstance(arguments[0], OnDevice)):
            return result
        result = tree_map_only(torch.Tensor, self._labeled, result)
        if operator._schema.is_mutable:
            return return_and_correct_aliasing(operator, arguments, options, result)
        return result

    def _judge(self, operator, tensors, ends_on_device):
        on_host = [tensor for tensor in tensors if not isinstance(tensor, OnDevice)]
        has_host_array = any(tensor.ndim > 0 for tensor in on_host)  # CUDA takes a host's scalar as a number
        if operator in _COPIES:
            if on_host or not ends_on_device:
                self.waits.append(f"{operator} between host and device")
        elif operator in _INDEXING and isinstance(tensors[0], OnDevice):
            if has_host_array or any(tensor.dtype == torch.bool for tensor in tensors[1:]):
                self.waits.append(f"{operator} by a mask or by the host's indices")
        elif has_host_array:
            raise RuntimeError(f"{operator} got tensors of both the host and the device")
        elif any(word in operator.name() for word in _SYNCS) and "norm" not in operator.name():
            self.waits.append(str(operator))

    def _labeled(self, held):
        if not held.is_sparse:
            storage = held.untyped_storage()
            if storage.data_ptr() not in self._live_bytes:
                self._live_bytes[storage.data_ptr()] = storage.nbytes()
                weakref.finalize(storage, self._live_bytes.pop, storage.data_ptr(), None)
                self.peak_bytes = max(self.peak_bytes, sum(self._live_bytes.values()))
        return OnDevice(held)


class _FromPython(TorchFunctionMode):
    """PyTorch puts Python's numbers on a device without telling a dispatch mode. Here they go by way of the host."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        options = dict(options or {})
        if function is torch.Tensor.new_tensor and isinstance(arguments[0], OnDevice):
            return torch.tensor(arguments[1], dtype=options.get("dtype", arguments[0].dtype)).to(DEVICE)
        if function in (torch.tensor, torch.as_tensor) and options.get("device") == DEVICE:
            return function(*arguments, **options | {"device": "cpu"}).to(DEVICE)
        return function(*arguments, **options)


def _forget_constants():
    """These are kept for each device, and other tests mean PyTorch's own meta device by the same name."""
    for constant in colors._rotations, gamut._directions, whitening._patch_lags:
        constant.cache_clear()


@contextmanager
def labeled_device():
    _forget_constants()
    try:
        with _FromPython(), Labels() as labels:
            yield labels
    finally:
        _forget_constants()
