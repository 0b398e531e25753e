#!/usr/bin/env bash
# Sets up .venv with the pinned versions, then runs the demo or the tests.
set -euo pipefail
cd "$(dirname "$0")"

install() {
    local extra=$1 stamp
    stamp=".venv/installed-$extra-$(cat pyproject.toml constraints.txt | cksum | cut -d' ' -f1)"
    [ -e "$stamp" ] && return
    if [ ! -x .venv/bin/pip ]; then
        local python=${PYTHON:-python3}
        "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
            { echo "Python 3.11 or later is needed. Name one with PYTHON=..." >&2; exit 1; }
        "$python" -m venv .venv
    fi
    echo "Installing into .venv. The first time takes a few minutes and up to 7 GB:" >&2
    echo "on Linux, PyPI's torch brings about 5 GB of CUDA libraries." >&2
    local pip=(.venv/bin/pip install --quiet --disable-pip-version-check)
    if ! "${pip[@]}" "$(grep '^torch==' constraints.txt)"; then
        echo "The pinned torch could not be installed here, so another supported one is used." >&2
        "${pip[@]}" "$(grep -o 'torch>=[^"]*' pyproject.toml)"
    fi
    # Each torch needs its own Triton, if it needs any.
    local own='^torch=='
    .venv/bin/pip show torch | grep -q '^Requires:.*triton' && own='^(torch|triton)=='
    grep -Ev "$own" constraints.txt >.venv/constraints.txt
    "${pip[@]}" --constraint .venv/constraints.txt --editable ".${extra:+[$extra]}"
    touch "$stamp"
    [ "$extra" != dev ] || touch "${stamp/-dev-/-test-}" # dev includes test
}

case "${1:-}" in
    demo) install ""; exec .venv/bin/wauc "$@" ;;
    test) install test; exec .venv/bin/python -m pytest -n 2 --dist worksteal "${@:2}" ;;
    dev) install dev ;;
    *) echo "usage: ./run.sh demo | test [pytest arguments] | dev" >&2; exit 2 ;;
esac
