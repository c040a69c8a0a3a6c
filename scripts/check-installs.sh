#!/usr/bin/env bash
# Installs a wheel, an sdist and a git URL outside the checkout, and runs the main job with each, offline.
# Usage: scripts/check-installs.sh SCRATCH_FOLDER, in an environment that has the `dev` extra.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
cd "$1"
python -m build --quiet --outdir dist "$checkout" # the wheel is built from the sdist, so that must be whole

# Any use of the network fails.
main_job="
import socket, sys
socket.socket.connect = socket.getaddrinfo = None
import redetail, redetail.backends, redetail.cli
assert redetail.__file__.startswith(sys.argv[1]), redetail.__file__
assert redetail.backends.backend_of(redetail.load().network).name == sys.argv[2]
sys.exit(redetail.cli.run(['upscale', '$checkout/samples/coffee.png', '-o', sys.argv[1] + '/out.png']))"

try() { # a name, what to install, and the engine that it must end up with
  pip install -q --no-deps --no-cache-dir --target "$PWD/$1" "$2"
  test -f "$1/redetail/py.typed" -a -f "$1/redetail/web/page/main.js"
  # -S leaves out the environment's own copy of redetail, and the path then adds only its libraries back.
  PYTHONPATH="$PWD/$1:$(python -c 'import site; print(site.getsitepackages()[0])')" python -S -c "$main_job" "$PWD/$1" "$3"
}

CXX=/no/compiler try wheel dist/*.whl native
# Windows without Visual Studio: CMake picks a generator whose make program is missing, and stops.
CMAKE_GENERATOR="NMake Makefiles" try sdist-without-build-tools dist/*.tar.gz torch
CXX=/no/compiler try git-without-compiler "git+file://$checkout" torch
