import argparse

from benchmarks import archive, commands, networks, tiling, training
from benchmarks.measuring import hardware

BENCHMARKS = {
    "peers": networks.against_peers,
    "growth": networks.growth,
    "training": training.against_plain,
    "help": commands.help_time,
    "large": commands.large_photo,
    "reference": commands.large_reference,
    "archive": archive.killed_and_spread,
    "tiling": tiling.tiles_and_orders,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", help=", ".join(BENCHMARKS))
    parser.add_argument("--device", default="cpu", help="on a GPU, only `peers` and `training` apply")
    flags = parser.parse_args()
    print(hardware(flags.device))
    for name in flags.names or BENCHMARKS:
        print(f"\n## {name}", flush=True)
        BENCHMARKS[name](flags.device) if name in ("peers", "training") else BENCHMARKS[name]()
