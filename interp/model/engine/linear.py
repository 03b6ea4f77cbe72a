"""Linear layers in float32 on a CPU, by the fastest product that needs no copy of the weights."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

# For a smaller matrix, compiling a kernel for each new shape takes longer than the product.
_ONEDNN_WEIGHTS = 1 << 16
_THIN_ROWS = range(2, 49)


class _OneDnnLinear(nn.Linear):
    """torch sends float32 products to MKL, which takes up to 1.5 times as long on AMD."""

    def forward(self, input: Float[Tensor, "... d_in"]) -> Float[Tensor, "... d_out"]:
        if torch.is_grad_enabled():
            return super().forward(input)
        product = torch.ops.mkldnn._linear_pointwise
        if input.shape[:-1].numel() not in _THIN_ROWS:
            return product(input, self.weight, self.bias, "none", [], "")
        # oneDNN repacks its second operand in every call, so that had better be the small one.
        rows = input.reshape(-1, self.in_features).contiguous()
        output = product(self.weight, rows, None, "none", [], "").T.contiguous()
        return (output if self.bias is None else output + self.bias).view(*input.shape[:-1], -1)


def use_onednn(model: nn.Module) -> None:
    """Route the model's float32 CPU linear layers through oneDNN, where torch was built with it."""
    if not (torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()):
        return
    for module in model.modules():
        linear = type(module) is nn.Linear and module.weight.numel() >= _ONEDNN_WEIGHTS
        if linear and module.weight.is_cpu and module.weight.dtype == torch.float32:
            module.__class__ = _OneDnnLinear
