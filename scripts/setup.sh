# Sourced by scripts/demo, scripts/test and .ci/run. Moves to the project's root, and makes and enters ./.venv.
# PYTHON chooses the interpreter for a new environment.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

fail() {
    echo "$0: $*" >&2
    exit 1
}

step() {
    echo "== $* (at ${SECONDS} s)" >&2
}

# Compiling every module of PyTorch and the frameworks takes longer than compiling those that get imported.
pip_install() {
    python -m pip install --quiet --disable-pip-version-check --no-compile "$@"
}

# Comes before anything that depends on torch, which would choose the newest release instead of the tested one.
ensure_torch() {
    python -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec("torch"))' && return
    step "installing PyTorch"
    pip_install torch==2.13.0 numpy
}

command -v "${CC:-cc}" >/dev/null || fail "a C compiler is needed; on Debian or Ubuntu: apt-get install build-essential"

if [[ ! -x .venv/bin/pip ]]; then
    python=${PYTHON:-python3}
    "$python" -c 'import sys; sys.exit(not (3, 10) <= sys.version_info < (3, 15))' ||
        fail "Python 3.10 to 3.14 is needed, and $python is not one; name another with PYTHON=python3.12"
    step "making .venv"
    "$python" -m venv .venv || fail "cannot make .venv; on Debian or Ubuntu: apt-get install python3-venv python3-dev"
fi
export VIRTUAL_ENV=$PWD/.venv PATH=$PWD/.venv/bin:$PATH
unset PYTHONDONTWRITEBYTECODE
