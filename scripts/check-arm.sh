#!/usr/bin/env bash
# Runs the kernels' tests, conformance and one `upscale` on an emulated 64-bit Arm processor.
# Usage: scripts/check-arm.sh SCRATCH_FOLDER, on Debian 12 with qemu-user and g++-aarch64-linux-gnu, in an environment
# that has nanobind. Conformance needs REDETAIL_TEST_DATA.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(realpath "$1")
root=$scratch/root packages=$scratch/packages

if [ ! -d "$packages" ]; then
  # Debian's own Python, unpacked and never installed.
  mkdir -p "$scratch"/apt/{lists,archives}/partial && touch "$scratch/apt/status"
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "Dir::State=$scratch/apt"
    -o "Dir::State::status=$scratch/apt/status" -o "Dir::Cache=$scratch/apt")
  "${apt[@]}" update
  "${apt[@]}" install --download-only --no-install-recommends python3.11 libpython3.11-dev libstdc++6 libgomp1
  for package in "$scratch"/apt/archives/*.deb; do dpkg -x "$package" "$root"; done

  # The oldest torch that we support. Its wheel has no CUDA, and hides libgomp under another name.
  dependencies=$(python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'])")
  install=(pip install -q --no-compile --target "$packages" --python-version 3.11 --only-binary :all:
    --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64)
  "${install[@]}" --no-deps torch==2.6.0
  "${install[@]}" $(grep -v '^torch\|^pyvips>' <<<"${dependencies// /$'\n'}") sympy networkx jinja2 typing-extensions pytest hypothesis
  pip install -q --no-compile --target "$packages" --no-deps pyvips
fi

rm -rf "$scratch/redetail" && cp -r src/redetail "$scratch" && rm -f "$scratch"/redetail/backends/native/*.so
nanobind=$(python -c "import nanobind; print(nanobind.__path__[0])")
aarch64-linux-gnu-g++ -std=c++17 -shared -fPIC -fvisibility=hidden -O3 -ffp-contract=fast -fno-math-errno -fopenmp \
  -fno-strict-aliasing -DMODULE_NAME=_portable -I"$nanobind/include" -I"$nanobind/ext/robin_map/include" \
  -I"$root/usr/include/python3.11" -idirafter "$root/usr/include" native/module.cpp "$nanobind/src/nb_combined.cpp" \
  -o "$scratch/redetail/backends/native/_portable.so"

arm() { PYTHONHOME=$root/usr PYTHONPATH=$scratch:$packages qemu-aarch64 -cpu neoverse-n1 -L "$root" "$root/usr/bin/python3.11" "$@"; }
arm -m redetail upscale tests/formats/v1/input.png -o "$scratch/out.png" --engine native --overwrite
arm -m pytest -q -p no:cacheprovider tests/backends/test_blocks.py tests/networks/test_atd.py::test_conformance
