"""`redetail models`."""

from dataclasses import asdict

from redetail.cli import flags


def models(as_json: flags.Json = False) -> None:
    """List the models that have a name."""
    from redetail.cli.display import console, print_json, print_table
    from redetail.weights.catalogue import catalogue

    entries = catalogue().values()
    if as_json:
        return print_json([asdict(entry) | {"bundled": not entry.url} for entry in entries])
    rows = (
        [
            e.name,
            "×" + ", ".join(map(str, e.scales)),
            f"{e.size / 1e6:.1f}",
            "by hand" if e.on_drive else "download" if e.url else "bundled",
            e.card.licence,
            e.card.about,
        ]
        for e in entries
    )
    print_table(["name", "scale", "MB", "source", "licence", "use"], rows)
    console().print(
        "\nA download happens on first use. For a model to be fetched by hand, name it with -m to be told how."
    )
