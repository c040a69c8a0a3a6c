#!/usr/bin/env bash
# Runs the kernels' tests under AddressSanitizer and UBSan. Needs GCC, and an environment that has the `test` extra.
set -euo pipefail
cd "$(dirname "$0")/.."
build=$(mktemp -d)
trap 'rm -rf "$build"' EXIT
pip install -q --no-deps --target "$build" --config-settings=cmake.define.REDETAIL_SANITIZE=ON .
export PYTHONPATH=$build ASAN_OPTIONS=detect_leaks=0
LD_PRELOAD="$(g++ -print-file-name=libasan.so) $(g++ -print-file-name=libstdc++.so)" pytest tests/backends/test_blocks.py tests/backends/test_native.py -k "not torch" --capture=sys
