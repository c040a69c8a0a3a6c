"""An XMP file beside a photo, where cataloguing programs keep its rating and keywords."""

import os
from pathlib import Path
from xml.dom import minidom
from xml.parsers.expat import ExpatError

from redetail.imaging import xmp
from redetail.imaging.picture import Picture

_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_EDITS = "http://ns.adobe.com/camera-raw", "http://darktable.sf.net/"
_LONGEST = 1 << 24


def sidecars_of(path: Path) -> tuple[Path, ...]:
    """The one that names the photo in full comes last, and outranks the other."""
    names = (f"{stem}.{suffix}" for stem in dict.fromkeys((path.stem, path.name)) for suffix in ("xmp", "XMP"))
    found = {name.lower(): path.parent / name for name in names if os.path.isfile(path.parent / name)}  # noqa: PTH113
    return tuple(found.values())


def with_sidecar(picture: Picture, sidecar: Path) -> Picture:
    """Its properties replace the photo's own. A raw converter's edits stay behind, or they would be applied again."""
    try:
        with sidecar.open("rb") as file:
            document = minidom.parseString(file.read(_LONGEST))
    except (OSError, ExpatError, LookupError, ValueError):
        return picture.noting(f"its sidecar {sidecar.name} could not be read, and was left out")
    packet, has_edits = picture.metadata.xmp, False
    for root in document.getElementsByTagNameNS(_RDF, "RDF")[:1]:
        for description in (node for node in root.childNodes if isinstance(node, minidom.Element)):
            children = [node for node in description.childNodes if isinstance(node, minidom.Element)]
            for node in (*description.attributes.values(), *children):
                if (node.namespaceURI or "").startswith(_EDITS):
                    has_edits = True
                    description.removeChild(node) if node in children else description.removeAttributeNode(node)  # type: ignore[arg-type]
                elif node.prefix not in (None, "xmlns", "rdf"):
                    packet = xmp.without(packet, str(node.nodeName).encode())
            for outer in (root, document.documentElement):  # so that it stands alone
                for name, value in outer.attributes.items() if outer else ():
                    if name.startswith("xmlns:") and not description.hasAttribute(name):
                        description.setAttribute(name, value)
            packet = xmp.with_description(packet, description.toxml().encode())
    notes = [f"the raw converter's edits in {sidecar.name} were neither applied nor carried over"] * has_edits
    return picture.with_metadata(xmp=packet).noting(*notes)
