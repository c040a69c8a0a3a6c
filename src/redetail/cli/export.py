"""`redetail export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from redetail.cli import flags
from redetail.errors import require, require_extra
from redetail.tasks import GENERAL_MODEL


def export(
    output: Annotated[Path, Option("-o", "--output", help=".onnx, or .pth or .safetensors for the authors' layout.")],
    model: flags.Model = None,
    scale: flags.Scale = None,
    precision: Annotated[str, Option(help="fp32 or fp16.")] = "fp32",
    group_size: flags.GroupSize = None,
    overwrite: flags.Overwrite = False,
    as_json: flags.Json = False,
) -> None:
    """Write a model for other tools."""
    from redetail.backends import DTYPES
    from redetail.cli.display import console, print_json
    from redetail.weights.locate import locate
    from redetail.weights.reading import read_checkpoint

    kind = output.suffix.lower()
    require(kind in (".onnx", ".pth", ".safetensors"), f"{output}: its name must end in .onnx, .pth or .safetensors")
    require(precision in ("auto", "fp32", "fp16"), f"precision must be fp32 or fp16, not {precision!r}")
    source = locate(model or GENERAL_MODEL)
    flags.require_free(output, overwrite, [source])
    network, dtype = read_checkpoint(source, group_size).network, DTYPES.get(precision, DTYPES["fp32"])
    require(scale in (None, *network.config.scales), f"{source.name} has no ×{scale}; choose another model")
    network = network.at_scale(scale or network.config.scale)
    if kind == ".onnx":
        require_extra("onnx", "onnxscript", "onnxruntime")
        from redetail.export.onnx import export_onnx

        note = export_onnx(network, output, dtype)
    else:
        from redetail.export.authors import export_authors_layout

        note = export_authors_layout(network, output, dtype)
    console(stderr=True).print(f"{output}: {note}")
    if as_json:
        print_json({"output": output, "note": note})
