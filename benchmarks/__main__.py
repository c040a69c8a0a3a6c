import argparse
from pathlib import Path

from benchmarks import archive, commands, frames, launches, networks, page, peer, release, tiling, training
from benchmarks.measuring import hardware

BENCHMARKS = {
    "peer": peer.against_peer,
    "release": release.against_release,
    "spandrel": networks.against_spandrel,
    "transcription": networks.against_transcription,
    "growth": networks.growth,
    "training": training.against_plain,
    "launches": launches.operations_in_a_pass,
    "help": commands.help_time,
    "large": commands.large_photo,
    "reference": commands.large_reference,
    "burst": commands.large_burst,
    "frames": frames.memory_by_count,
    "archive": archive.killed_and_spread,
    "page": page.many_photos,
    "tiling": tiling.tiles_and_orders,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", help=", ".join(BENCHMARKS))
    parser.add_argument("--device", default="cpu", help="for training")
    parser.add_argument("--baseline", type=Path, help="for release: a folder with its package, already built")
    flags = parser.parse_args()
    arguments = {"release": [flags.baseline], "training": [flags.device]}
    print(hardware(flags.device))
    for name in flags.names or BENCHMARKS:
        print(f"\n## {name}", flush=True)
        BENCHMARKS[name](*arguments.get(name, []))
