"""The settings of a network, in weights, runs and recipes."""

from typing import Any

_ONLY_IN = {"residual_blocks": ("darts",), "stages": ("darts", "aligned"), "base": ("aligned",), "blends": ()}


def network(values: Any, inherited_kind: str = "") -> Any:
    """The three reference networks were all of the kind "darts", and were told apart by `blends` and `base`.

    `inherited_kind` is that of the network which `values` change, if they are not whole.
    """
    if not isinstance(values, dict) or values.get("kind", inherited_kind) not in ("darts", "blender", "aligned"):
        return values
    kind = values.get("kind", "darts")
    if kind == "darts":
        blends = values.get("blends", inherited_kind == "blender")
        kind = "blender" if blends else "aligned" if values.get("base", inherited_kind == "aligned") else "darts"
    return {key: value for key, value in values.items() if kind in _ONLY_IN.get(key, (kind,))} | {"kind": kind}
