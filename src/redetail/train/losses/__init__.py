"""All the losses that a recipe asks for, as one."""

import torch
from torch import Tensor, nn

from redetail.backends import Backend, prepare
from redetail.errors import require
from redetail.metrics.features import FeatureDistance, cosine_distance
from redetail.train.losses.adversarial import ConditionalDiscriminator, Discriminator
from redetail.train.losses.features import VGGDistance, contrast_loss, shifted
from redetail.train.losses.pixel import pixel_loss, smoothness_loss, tone_loss
from redetail.train.recipe import Recipe
from redetail.weights.locate import locate
from redetail.weights.reading import read_checkpoint


class Objective(nn.Module):
    def __init__(self, recipe: Recipe, backend: Backend) -> None:
        super().__init__()
        self.settings = losses = recipe.losses
        self.resnet = FeatureDistance(locate(losses.resnet_weights)).to(backend.dtype) if losses.resnet else None
        self.vgg = VGGDistance(losses.vgg_form, locate(losses.vgg_weights)).to(backend.dtype) if losses.vgg else None
        self.teacher = read_checkpoint(locate(losses.teacher)).network.eval() if losses.teacher else None
        self.taught = (losses.teacher_scales or recipe.scales) if losses.teacher else ()
        if self.teacher is not None:
            own = self.teacher.config
            fits = set(self.taught) <= set(own.scales) and own.channels == recipe.network.channels
            require(fits and not own.needs_reference, f"{losses.teacher}: it cannot teach at {sorted({*self.taught})}")
        prepare(self.requires_grad_(False), backend)

    @torch.no_grad()
    def target(self, scale: int, true: Tensor, small: Tensor) -> Tensor:
        if self.teacher is None or scale not in self.taught:
            return true
        taught: Tensor = self.teacher.at_scale(scale)(small).clamp(0, 1)
        return taught

    def forward(
        self, output: Tensor, target: Tensor, small: Tensor, dice: Tensor, critic: Discriminator | None = None
    ) -> Tensor:
        settings = self.settings
        loss = pixel_loss(settings.pixel, output, target)
        for weight, term in (settings.tone, tone_loss), (settings.smoothness, smoothness_loss):
            loss = loss + weight * term(output, target) if weight else loss
        if isinstance(critic, ConditionalDiscriminator):
            return loss + self._balanced(output, target, small, dice, critic)
        loss = loss + self._features(output, target, dice) if settings.perceptual else loss
        return loss if critic is None else loss + settings.adversarial * critic.generator_loss(output, small)

    def _features(self, output: Tensor, target: Tensor, dice: Tensor) -> Tensor:
        settings, loss, moved = self.settings, output.new_zeros(()), [shifted(x, dice) for x in (output, target)]
        with torch.autocast(output.device.type, enabled=False):  # they are in the run's precision already
            if self.vgg is not None:
                loss = loss + settings.vgg * self.vgg(*(moved if settings.vgg_form == "cosine" else (output, target)))
            if self.resnet is not None:
                own, true = map(self.resnet.maps, moved)
                loss = loss + settings.resnet * cosine_distance(own, true)
                loss = loss + settings.contrast * contrast_loss(own, true) if settings.contrast else loss
        return loss

    def _balanced(self, output: Tensor, target: Tensor, small: Tensor, dice: Tensor, critic: Discriminator) -> Tensor:
        """The feature losses, with a gradient to which the critic adds a fixed share, however sure it has become."""
        seen = output.detach().requires_grad_()
        loss = self._features(seen, target, dice)
        slope, push = (torch.autograd.grad(term, seen)[0] for term in (loss, critic.generator_loss(seen, small)))
        # The less a picture is enlarged, the less texture there is to make up.
        share = self.settings.adversarial * min(1, output.shape[2] / small.shape[2] / 4) ** 0.5
        slope = slope + push * (share * slope.norm() / (push.norm() + 1e-20))
        carrier: Tensor = ((output - seen.detach()) * slope).sum()  # 0, with `slope` as its gradient
        return loss.detach() + carrier
