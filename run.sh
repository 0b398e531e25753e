#!/usr/bin/env bash
# Sets up .venv with the pinned versions, then runs the demo or the tests.
set -euo pipefail
cd "$(dirname "$0")"

# The path of one of .venv's programs. Python on Windows keeps them in Scripts.
program() {
    if [ -d .venv/Scripts ]; then echo ".venv/Scripts/$1"; else echo ".venv/bin/$1"; fi
}

install() {
    local extra=$1 stamp
    stamp=".venv/installed-$extra-$(cat pyproject.toml constraints.txt | cksum | cut -d' ' -f1)"
    [ -e "$stamp" ] && return
    if ! "$(program python)" -m pip --version >/dev/null 2>&1; then
        local python=${PYTHON:-python3}
        [ -n "${PYTHON:-}" ] || python3 -c '' 2>/dev/null || python=python # its name on Windows
        "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
            { echo "Python 3.11 or later is needed. Name one with PYTHON=..." >&2; exit 1; }
        "$python" -m venv .venv
    fi
    echo "Installing into .venv. The first time takes a few minutes and up to 7 GB:" >&2
    echo "on Linux, PyPI's torch brings about 5 GB of CUDA libraries." >&2
    local pip=("$(program python)" -m pip install --quiet --disable-pip-version-check)
    if ! "${pip[@]}" "$(grep '^torch==' constraints.txt)"; then
        echo "The pinned torch could not be installed here, so another supported one is used." >&2
        "${pip[@]}" "$(grep -o 'torch>=[^"]*' pyproject.toml)"
    fi
    # Each torch needs its own Triton, if it needs any.
    local own='^torch==' shown
    shown=$("$(program python)" -m pip show torch) # not piped: grep -q would cut pip short
    if grep -q '^Requires:.*triton' <<<"$shown"; then own='^(torch|triton)=='; fi
    grep -Ev "$own" constraints.txt >.venv/constraints.txt
    "${pip[@]}" --constraint .venv/constraints.txt --editable ".${extra:+[$extra]}"
    touch "$stamp"
    [ "$extra" != dev ] || touch "${stamp/-dev-/-test-}" # dev includes test
}

case "${1:-}" in
    demo) install ""; exec "$(program wauc)" "$@" ;;
    test) install test; exec "$(program python)" -m pytest -n 2 --dist worksteal "${@:2}" ;;
    dev) install dev ;;
    *) echo "usage: ./run.sh demo | test [pytest arguments] | dev" >&2; exit 2 ;;
esac
