"""AdamW, and Muon for the matrices. The rate is a tensor, so that a recorded step can follow a schedule."""

from collections import defaultdict

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from redetail.train.recipe import Optimiser

HEAD_RATE = 0.1  # a full step of the last convolution would move the pixels by more than their error


class Muon(Optimizer):
    """Nesterov momentum, orthogonalised (Jordan et al., 2024).

    Unlike torch's it takes convolutions, and it handles all weights of one shape at once, which matters when
    they are many and small.
    """

    def __init__(
        self, weights: dict[str, nn.Parameter], lr: float, weight_decay: float, momentum: float = 0.95
    ) -> None:
        alike = defaultdict(list)
        for name, weight in weights.items():
            alike[weight.shape, name.endswith("head.last.weight")].append(weight)
        groups = [{"params": group, "gives_pixels": gives_pixels} for (_, gives_pixels), group in alike.items()]
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay, "decay_gain": 1.0})
        self.momentum = momentum

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            weights = group["params"]
            grads = torch.stack([weight.grad.flatten(1) for weight in weights])
            velocity = self.state[weights[0]].setdefault("momentum", torch.zeros_like(grads))
            updates = orthogonalise(grads.lerp_(velocity.lerp_(grads, 1 - self.momentum), self.momentum))
            rate = group["lr"] * (HEAD_RATE if group["gives_pixels"] else 1)
            updates = updates.contiguous() * (rate * max(1, grads.shape[1] / grads.shape[2]) ** 0.5)
            torch._foreach_mul_(weights, 1 - rate * (group["decay_gain"] * group["weight_decay"]))
            torch._foreach_sub_(weights, updates.view(-1, *weights[0].shape).unbind())


def orthogonalise(matrices: Tensor) -> Tensor:
    """Bring each matrix's singular values near 1, by five Newton-Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    x = matrices / (matrices.square().sum((1, 2), keepdim=True).sqrt() + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.7750, alpha=2.0315), x, beta=3.4445)
    return x


class Optimisers:
    """Those that a recipe asks for, stepped as one."""

    def __init__(self, network: nn.Module, kind: str, momentum: float = 0.95) -> None:
        trained = {name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad}
        self.parameters = list(trained.values())
        matrices = {name: trained[name] for name in sorted(trained) if kind == "muon" and _suits(name, trained[name])}
        self._all: list[Optimizer] = [AdamW([trained[name] for name in trained if name not in matrices], fused=True)]
        self._all += [Muon(matrices, 0.0, 0.0, momentum)] if matrices else []

    def gradients(self) -> list[Tensor]:
        """Zeros for a head that had no sample."""
        for parameter in self.parameters:
            parameter.grad = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
        return [parameter.grad for parameter in self.parameters if parameter.grad is not None]

    def step(self, settings: Optimiser, lr_factor: Tensor) -> None:
        """Settings come from the recipe at every step, so that a resumed run follows a changed one."""
        for optimiser in self._all:
            beside_muon = settings.kind == "muon" and isinstance(optimiser, AdamW)
            lr, decay = (settings.vector_lr, 0.0) if beside_muon else (settings.lr, settings.weight_decay)
            now = {
                "lr": lr * lr_factor,
                "weight_decay": decay,
                "betas": settings.betas,
                "capturable": lr_factor.is_cuda,
            }
            for group in optimiser.param_groups:
                group.update(now)
            optimiser.step()
        for parameter in self.parameters:
            parameter.grad = None

    def state_dict(self) -> dict[str, object]:
        return {type(optimiser).__name__: optimiser.state_dict() for optimiser in self._all}

    def load_state_dict(self, states: dict[str, dict[str, object]]) -> None:
        for optimiser in self._all:
            optimiser.load_state_dict(states[type(optimiser).__name__])


def _suits(name: str, parameter: Tensor) -> bool:
    is_matrix = parameter.ndim > 1 and name.endswith((".weight", ".original"))
    return is_matrix and not name.startswith(("first.", "verdict."))
