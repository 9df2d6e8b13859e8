# Sourced by scripts/test and .ci/run, after setup.sh: the parts of a test run, and a way to run them side by side.

declare -A job_ids
card_venv=$PWD/build/card-venv

# Starts a function in the background, behind the work that others wait for. Its output is held until `await`.
begin() {
    mkdir -p build/logs
    set -m # a process group of its own, so that all of it can be ended
    (renice -n 10 $BASHPID >/dev/null; "$1") </dev/null >"build/logs/$1.log" 2>&1 &
    set +m
    job_ids[$1]=$!
}

await() {
    local status=0
    wait "${job_ids[$1]}" || status=$?
    unset "job_ids[$1]"
    step "${1//_/ }: done"
    cat "build/logs/$1.log"
    ((status == 0)) || fail "${1//_/ } failed"
}

# apt is left to finish: an interrupted install would need repair.
end_jobs() {
    local name
    for name in "${!job_ids[@]}"; do
        [[ $name == system_packages ]] || kill -- "-${job_ids[$name]}" 2>/dev/null || true
    done
    wait
}
trap end_jobs EXIT

has_library() {
    [[ $("${CC:-cc}" -print-file-name="$1") == /* ]]
}

has_cmocka() {
    "${CC:-cc}" -E -include cmocka.h -x c /dev/null >/dev/null 2>&1
}

missing_packages() {
    local program
    has_cmocka || echo libcmocka-dev
    for program in chromium fish tmux zsh; do command -v $program >/dev/null || echo $program; done
    has_library libjemalloc.so.2 || echo libjemalloc2
    has_library libtcmalloc_minimal.so.4 || echo libtcmalloc-minimal4
}

apt_get() {
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -y --no-install-recommends -o DPkg::Lock::Timeout=60)
    ((EUID == 0)) || apt=(sudo -n "${apt[@]}")
    "${apt[@]}" "$@" >/dev/null
}

# Debian's package would also install and start the server, so only the one program is taken from it.
unpack_promtool() (
    folder=$(mktemp -d)
    trap 'rm -rf "$folder"' EXIT
    cd "$folder"
    apt-get -qq download promtool || apt-get -qq download prometheus
    dpkg-deb --fsys-tarfile ./*.deb | tar -x -C "$VIRTUAL_ENV" --strip-components 2 ./usr/bin/promtool
) 2>/dev/null

# Only cmocka is required. The tests that need one of the others skip without it.
system_packages() {
    local missing package
    mapfile -t missing < <(missing_packages)
    if ((${#missing[@]})) && command -v apt-get >/dev/null; then
        apt_get update || true # one unreachable source need not matter
        apt_get install "${missing[@]}" || for package in "${missing[@]}"; do apt_get install "$package" || true; done
    fi
    command -v promtool >/dev/null || unpack_promtool || echo "promtool is missing, so the example alert is not tested"
    has_cmocka ||
        fail "the C tests need cmocka: install libcmocka-dev (Debian, Ubuntu) or libcmocka-devel (Fedora), and run this again"
    for package in $(missing_packages); do echo "$package could not be installed, so the tests that need it are skipped"; done
}

install_for_tests() {
    begin system_packages
    ensure_torch
    step "installing caulk and the tests' packages"
    rm -rf build/wheelhouse
    python -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir build/wheelhouse .
    install_caulk test
    await system_packages
}

# Takes the name of an extra. The version does not change with the source, so pip must be told to install it again.
install_caulk() {
    local wheel=(build/wheelhouse/*.whl)
    pip_install --force-reinstall --no-deps "${wheel[0]}"
    pip_install "${wheel[0]}[$1]"
}

packages_folder() {
    "$1/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))'
}

# The simulated card needs a CUDA build of PyTorch. Its environment borrows all other packages from .venv.
card_environment() {
    [[ -x $card_venv/bin/pip ]] || python -m venv "$card_venv"
    packages_folder .venv >"$(packages_folder "$card_venv")/borrowed.pth"
    local PATH=$card_venv/bin:$PATH
    pip_install --no-warn-conflicts torch==2.14.1 torchvision==0.29.1
    install_caulk test-card
    # A simulation can keep no compiled module, so each would compile PyTorch's again.
    python -c 'import bitsandbytes, peft, torch.distributed.fsdp; from transformers import Trainer' 2>/dev/null
}

c_tests() {
    cmake -S . -B build/tests -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Debug -DCAULK_TESTS=ON -DCAULK_SANITIZE=ON \
        -DPython_EXECUTABLE="$VIRTUAL_ENV/bin/python"
    cmake --build build/tests -- --quiet
    ctest --test-dir build/tests --parallel 2 --timeout 300 --no-tests=error --output-on-failure
}

# Adds 1 to `selections` unless it selected no test, which pytest tells by the status 5.
pytest_in() {
    local status=0
    PATH=$1/bin:$PATH python -m pytest --numprocesses 2 --dist loadgroup "${@:2}" || status=$?
    ((status == 0 || status == 5)) || exit "$status"
    selections=$((selections + (status == 0)))
}

# Arguments go to pytest. Paths choose the environment: tests/card has its own.
run_tests() {
    local word options=() plain=() on_card=() selections=0
    for word; do
        case $word in
        tests/card*) on_card+=("$word") ;;
        tests/*) plain+=("$word") ;;
        *) options+=("$word") ;;
        esac
    done
    ((${#plain[@]} + ${#on_card[@]})) || plain=(tests) on_card=(tests/card)
    ((${#on_card[@]} == 0)) || begin card_environment
    step "C tests"
    c_tests
    if ((${#plain[@]})); then
        step "pytest"
        pytest_in "$VIRTUAL_ENV" --ignore tests/card "${plain[@]}" "${options[@]}"
    fi
    if ((${#on_card[@]})); then
        await card_environment
        step "pytest on the simulated card"
        pytest_in "$card_venv" "${on_card[@]}" "${options[@]}"
    fi
    ((selections)) || fail "no test was selected"
}
