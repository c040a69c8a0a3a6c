"""ONNX with a free batch, height and width. The file is run before it gets its name."""

import copy
import logging
import warnings
from pathlib import Path

import onnxruntime
import torch
from onnxscript import optimizer
from torch import Tensor

from redetail.backends import prepare
from redetail.backends.onnx import TRANSLATIONS, OnnxBackend
from redetail.backends.pytorch import TorchBackend
from redetail.errors import InputError, require
from redetail.files import atomic
from redetail.metrics import psnr
from redetail.networks.base import Network
from redetail.ops.resize import blur

IR_VERSION = 9  # the newest that chaiNNer's onnx 1.16 and ONNX Runtime 1.17 both read
CHECKED_SIZES = ((1, 37, 53), (2, 5, 3))  # batch, height, width
# A token near a tie may change its category, so the limit is on the mean error and not on the largest.
LEAST_PSNR = {torch.float32: 60.0, torch.float16: 35.0}


def export_onnx(network: Network, path: Path, dtype: torch.dtype = torch.float32) -> str:
    require(not network.config.needs_reference, "a reference model needs redetail's alignment, which ONNX cannot hold")
    network = copy.deepcopy(network).cpu().eval().requires_grad_(False)
    graph = _traced(prepare(network, OnnxBackend(dtype)))
    agreement = _agreement(graph, prepare(network, TorchBackend()))
    if not agreement >= LEAST_PSNR[dtype]:
        remedy = "export it in fp32" if dtype == torch.float16 else "please report this"
        raise InputError(
            f"{path}: ONNX Runtime's result is only {agreement:.0f} dB from ours, so it was not written; {remedy}"
        )
    with atomic(path) as draft:
        draft.write_bytes(graph)
    return f"checked in ONNX Runtime at other sizes, where it agrees to {min(agreement, 150):.0f} dB"


def _traced(network: Network) -> bytes:
    multiple = network.config.multiple
    example = torch.zeros(2, network.config.channels, 2 * multiple + 3, 3 * multiple + 5)
    for chatty in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network,
            (example,),
            input_names=["input"],
            output_names=["output"],
            dynamic_shapes=({0: "batch", 2: "height", 3: "width"},),
            custom_translation_table=TRANSLATIONS,
            opset_version=18,
            optimize=False,  # its rewrites are slow, and runtimes make them anyway
            verbose=False,
        )
    assert program is not None
    optimizer.fold_constants(program.model, input_size_limit=1 << 24, output_size_limit=1 << 24)
    optimizer.remove_unused_nodes(program.model)
    graph = program.model.graph
    values = [*graph.inputs, *graph.initializers.values(), *(value for node in graph for value in node.outputs)]
    for part in (graph, *graph, *values):
        part.metadata_props.clear()  # they came with IR version 10, and hold stack traces with this machine's paths
    program.model.ir_version = IR_VERSION
    return bytes(program.model_proto.SerializeToString())


def _agreement(graph: bytes, network: Network) -> float:
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 3
    session = onnxruntime.InferenceSession(graph, settings, providers=["CPUExecutionProvider"])
    generator, scores = torch.Generator().manual_seed(0), []
    for batch, height, width in CHECKED_SIZES:
        image = blur(torch.rand(batch, network.config.channels, height, width, generator=generator), 0.7).contiguous()
        ours: Tensor = network(image)
        theirs = torch.from_numpy(session.run(None, {"input": image.numpy()})[0])
        scores.append(psnr(theirs, ours) if theirs.shape == ours.shape and theirs.isfinite().all() else 0.0)
    return min(scores)
