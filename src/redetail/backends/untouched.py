"""Whether a block is exactly what fused kernels compute. That is asked at every call: a hook may come at any time."""

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn.modules import module as every_module

from redetail.backends.base import plain_class
from redetail.networks.atd.layer import ACMSA, CFFN, SWMSA, TDCA, Refinement
from redetail.ops.attention import DictionaryAttention, GroupAttention, WindowAttention

Parts = dict[str, type[nn.Module]]  # the plain class of each submodule that a block may have

LAYER_PARTS: Parts = {
    "norm": nn.LayerNorm, "qkv": nn.Linear,
    "tdca": TDCA, "tdca.attention": DictionaryAttention,
    "tdca.query": nn.Linear, "tdca.key": nn.Linear, "tdca.value": nn.Linear,
    "acmsa": ACMSA, "acmsa.attention": GroupAttention, "acmsa.proj": nn.Linear,
    "swmsa": SWMSA, "swmsa.attention": WindowAttention, "swmsa.proj": nn.Linear,
    "ffn": CFFN, "ffn.norm": nn.LayerNorm, "ffn.depthwise": nn.Conv2d,
    "ffn.fc1": nn.Linear, "ffn.category": nn.Linear, "ffn.fc2": nn.Linear,
    "refinement": Refinement, "refinement.norm": nn.InstanceNorm1d,
}  # fmt: skip
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


def watched() -> bool:
    """Whether something sees or changes every module or operation, as vmap and the FLOP counter do."""
    return bool(
        torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or torch._C._len_torch_dispatch_stack()
        or any(getattr(every_module, f"_global{hooks}") for hooks in _HOOKS)
    )


def is_usual(x: Tensor, device: torch.device, lowered: torch.dtype = torch.float32) -> bool:
    ordinary = type(x) in (Tensor, nn.Parameter)
    return ordinary and x.device == device and x.dtype in (torch.float32, lowered) and x.numel() > 0


def is_untouched(block: nn.Module, parts: Parts, device: torch.device) -> bool:
    expected = parts | {"": plain_class(block)}
    return plain_class(block) is not type(block) and all(
        plain_class(part) is expected.get(name) and is_as_built(part, device) for name, part in block.named_modules()
    )


def is_as_built(module: nn.Module, device: torch.device) -> bool:
    """Of the module itself, whatever its submodules are."""
    state = vars(module)
    if "forward" in state or "weight" in state or any(state[hooks] for hooks in _HOOKS):
        return False
    if not all(is_usual(x, device) for x in state["_parameters"].values() if x is not None):
        return False
    match module:
        case nn.LayerNorm():
            return module.eps == 1e-5 and module.bias is not None and len(module.normalized_shape) == 1
        case nn.InstanceNorm1d():
            return module.affine and not module.track_running_stats
        case nn.Conv2d():
            _, _, height, width = module.weight.shape
            settings = module.stride, module.dilation, module.padding, module.padding_mode
            return height == width and width % 2 == 1 and settings == ((1, 1), (1, 1), (width // 2,) * 2, "zeros")
    return True
