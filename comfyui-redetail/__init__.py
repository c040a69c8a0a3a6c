"""redetail's nodes for ComfyUI. Link this folder into `custom_nodes/`; docs/deploying.md has the steps."""

from typing import Any

import folder_paths
import torch
from comfy import model_management
from comfy.utils import ProgressBar
from torch import Tensor

import redetail
from redetail.tasks import TASKS, Task

MODELS_FOLDER = "upscale_models"  # the user's own files are offered from ComfyUI's folder of this name
MEMORY = 2 << 30  # what ComfyUI is asked to keep free on the card, in bytes


class Node:
    """One task, on an IMAGE: a batch of floats in 0..1, [B, H, W, C]."""

    CATEGORY = "image/redetail"
    FUNCTION = "run"
    RETURN_TYPES = ("IMAGE",)
    task: Task

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, dict[str, Any]]:
        bundled = list(filter(None, [cls.task.model, cls.task.fast_model]))
        scale = {"scale": ("INT", {"default": 4, "min": 2, "max": 8, "tooltip": "The bundled models have 2, 3 and 4."})}
        return {
            "required": {
                "image": ("IMAGE",),
                "model": (bundled + folder_paths.get_filename_list(MODELS_FOLDER),),
                **(scale if cls.task.enlarges else {}),
                "strength": ("FLOAT", {"default": 1.0, "min": 0.0, "max": 1.0, "step": 0.05}),
            },
            "optional": {"reference": ("IMAGE", {"tooltip": "Other photos of the scene: a burst, or sharper ones."})},
        }

    def run(
        self, image: Tensor, model: str, strength: float, scale: int = 1, reference: Tensor | None = None
    ) -> tuple[Tensor]:
        device = model_management.get_torch_device()
        model_management.free_memory(MEMORY, device)
        loaded = redetail.load(folder_paths.get_full_path(MODELS_FOLDER, model) or model, str(device), scale=scale)
        references = [] if reference is None else _arrays(reference)
        bar, results = ProgressBar(100 * len(image)), list[Tensor]()

        def show(share: float) -> None:
            bar.update_absolute(round(100 * (len(results) + share)))  # this also raises once Cancel is pressed

        for pixels in _arrays(image):
            results.append(torch.from_numpy(loaded(pixels, references, strength=strength, on_progress=show)))
        return (torch.stack(results).to(image),)


class Enlarge(Node):
    task = TASKS["upscale"]
    DESCRIPTION = task.summary


class Restore(Node):
    task = TASKS["restore"]
    DESCRIPTION = task.summary


class Denoise(Node):
    task = TASKS["denoise"]
    DESCRIPTION = task.summary


def _arrays(batch: Tensor) -> list[Any]:
    """Other nodes may overshoot 1, which redetail would take for a high dynamic range."""
    return list(batch.detach().float().clamp(0, 1).cpu().numpy())


NODE_CLASS_MAPPINGS = {f"Redetail{node.__name__}": node for node in (Enlarge, Restore, Denoise)}
NODE_DISPLAY_NAME_MAPPINGS = {name: f"{node.__name__} (redetail)" for name, node in NODE_CLASS_MAPPINGS.items()}
