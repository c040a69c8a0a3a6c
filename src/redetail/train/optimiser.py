"""AdamW, and Muon for the matrices."""

from collections import defaultdict

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from redetail.train.recipe import Recipe

MOMENTUM = 0.95
HEAD_RATE = 0.1  # a full step of the last convolution would move the pixels by more than their error


class Muon(Optimizer):
    """Nesterov momentum, orthogonalised (Jordan et al., 2024).

    Unlike torch's it takes convolutions, and it handles all weights of one shape at once, which matters when
    they are many and small.
    """

    def __init__(self, weights: dict[str, nn.Parameter], rate: float, weight_decay: float) -> None:
        alike = defaultdict(list)
        for name, weight in weights.items():
            alike[weight.shape, name.endswith("head.last.weight")].append(weight)
        groups = [{"params": group, "gives_pixels": gives_pixels} for (_, gives_pixels), group in alike.items()]
        super().__init__(groups, {"lr": rate, "weight_decay": weight_decay, "decay_gain": 1.0})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            weights = group["params"]
            if weights[0].grad is None:  # the head of another scale than this step's
                continue
            grads = torch.stack([weight.grad.flatten(1) for weight in weights])
            momentum = self.state[weights[0]].setdefault("momentum", torch.zeros_like(grads))
            updates = orthogonalise(grads.lerp_(momentum.lerp_(grads, 1 - MOMENTUM), MOMENTUM))
            rate = group["lr"] * (HEAD_RATE if group["gives_pixels"] else 1)
            shaped_rate = rate * max(1, grads.shape[1] / grads.shape[2]) ** 0.5
            torch._foreach_mul_(weights, 1 - rate * group["decay_gain"] * group["weight_decay"])
            torch._foreach_add_(weights, updates.reshape(-1, *weights[0].shape).unbind(), alpha=-shaped_rate)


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

    def __init__(self, network: nn.Module, recipe: Recipe) -> None:
        trained = {name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad}
        self.parameters = list(trained.values())
        matrices = {name for name in trained if recipe.optimiser == "muon" and _suits_muon(name, trained[name])}
        rest = [parameter for name, parameter in trained.items() if name not in matrices]
        self._all: list[Optimizer] = [AdamW(rest, fused=True)]
        if matrices:
            weights = {name: trained[name] for name in sorted(matrices)}
            self._all.append(Muon(weights, recipe.rate, recipe.weight_decay))

    def step(self, recipe: Recipe, progress: float) -> None:
        """Settings come from the recipe at every step, so that a resumed run follows a changed one."""
        for optimiser in self._all:
            beside_muon = recipe.optimiser == "muon" and isinstance(optimiser, AdamW)
            for group in optimiser.param_groups:
                group["lr"] = (recipe.vector_rate if beside_muon else recipe.rate) * recipe.rate_factor(progress)
                group["weight_decay"] = 0.0 if beside_muon else recipe.weight_decay
                group["betas"] = recipe.betas
            optimiser.step()
        for parameter in self.parameters:
            parameter.grad = None

    def state_dict(self) -> dict[str, object]:
        return {type(optimiser).__name__: optimiser.state_dict() for optimiser in self._all}

    def load_state_dict(self, states: dict[str, dict[str, object]]) -> None:
        for optimiser in self._all:
            optimiser.load_state_dict(states[type(optimiser).__name__])


def _suits_muon(name: str, parameter: Tensor) -> bool:
    return parameter.ndim > 1 and name.endswith((".weight", ".original")) and not name.startswith("first.")
