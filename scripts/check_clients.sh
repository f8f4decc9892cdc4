#!/usr/bin/env bash
# Lints the scripts, and checks Musher's protocols against other people's programs.
# Usage: scripts/check_clients.sh [PATH_TO_MUSHER]
# Without a path it only installs and lints, which can overlap a build.
# Needs Python 3.10, and Node 22 and Python 3.12 or else micromamba. Installs the rest under target/clients.
# Also needs Chromium, which as root it installs with apt.
set -euo pipefail
musher=${1:+$(realpath -e "$1")}
cd "$(dirname "$0")/.."
tools=$PWD/target/clients
export PATH=$tools/python/bin:$tools/node/bin:$PATH
packages=(
    @modelcontextprotocol/conformance@0.2.0-alpha.12
    @modelcontextprotocol/server-everything@2026.8.31
    oxlint@1.100.0
    typescript@7.1.2
)

install_python() {
    [ -x "$tools/python/bin/pip" ] || python3 -m venv "$tools/python"
    # Most modules are never imported, and compiling them all takes longer than the rest.
    "$tools/python/bin/pip" install --quiet --disable-pip-version-check --no-compile \
        -r scripts/requirements.txt
}

# Puts the package $2 in the folder $1.
from_conda_forge() {
    if ! command -v micromamba >/dev/null; then
        echo "these checks need $2; install it, or micromamba" >&2
        exit 1
    fi
    micromamba create --quiet --yes --prefix "$1" --channel conda-forge "$2"
    hash -r
}

# Harbor has many dependencies, and needs a newer Python than the rest.
install_harbor() {
    local python
    if ! python=$(uv python find --system --no-python-downloads '>=3.12' 2>/dev/null); then
        from_conda_forge "$tools/python3.12" python=3.12
        python=$tools/python3.12/bin/python
    fi
    uv venv --quiet --clear --python "$python" "$tools/harbor"
    uv pip install --quiet --python "$tools/harbor" -r scripts/harbor_check/requirements.txt
}

install_node() {
    if ! node -e 'process.exit(+(parseInt(process.versions.node) < 22))' 2>/dev/null; then
        from_conda_forge "$tools/node" nodejs=22
    fi
    npm install --loglevel=error --ignore-scripts --no-audit --no-fund --prefix "$tools/npm" \
        "${packages[@]}"
}

install_chromium() {
    if command -v chromium >/dev/null || command -v chromium-browser >/dev/null; then
        return
    fi
    if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
        echo "these checks need chromium; install it" >&2
        exit 1
    fi
    apt-get -qq update
    DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends chromium >/dev/null
}

# The scripts whose names end in .$1, or whose first lines name an interpreter that matches $2.
scripts_in() {
    find scripts .ci docs/examples integrations/github \( -name __pycache__ -o -name harbor_check \) -prune -o -type f \
        \( -name "*.$1" -o -exec awk "{ exit !/^#!.*$2/ } END { if (!NR) exit 1 }" {} \; \) -print
}

check_javascript() {
    "$tools/npm/node_modules/.bin/oxlint" --deny-warnings --deny suspicious --no-ignore \
        --allow consistent-function-scoping "$@"
    "$tools/npm/node_modules/.bin/tsc" --allowJs --checkJs --strict --noEmit --target es2024 "$@"
}

install_chromium &
chromium=$!
wanted=$(cat scripts/requirements.txt scripts/harbor_check/requirements.txt && echo "${packages[@]}")
if [ "$wanted" != "$(cat "$tools/installed" 2>/dev/null)" ]; then
    install_node &
    install_python
    wait $!
    # The shell has remembered the python3 that made the environment.
    hash -r
    install_harbor
    echo "$wanted" >"$tools/installed"
fi

mapfile -t python < <(scripts_in py python)
mapfile -t shell < <(scripts_in sh 'sh$')
harbor=(integrations/*.py scripts/harbor_check/*.py)
ruff format --check --no-cache "${python[@]}" "${harbor[@]}"
ruff check --no-cache "${python[@]}"
ruff check --no-cache --target-version py312 "${harbor[@]}"
mypy --strict --scripts-are-modules --cache-dir "$tools/mypy" "${python[@]}"
MYPYPATH=scripts mypy --strict --python-executable "$tools/harbor/bin/python" --python-version 3.12 \
    --follow-untyped-imports --untyped-calls-exclude=toml --cache-dir "$tools/mypy" "${harbor[@]}"
shellcheck "${shell[@]}" evals/*/check.sh crates/musher-workspace/src/*/*.sh
rustfmt --edition 2024 --check scripts/release/launcher.rs
clippy-driver --edition 2024 --emit metadata --out-dir "$tools" -D warnings scripts/release/launcher.rs
check_javascript crates/musher-web/assets/page.js
# A workflow is the body of a function, which these tools take only as one.
rm -rf "$tools/workflows" && mkdir "$tools/workflows"
for file in crates/musher-workflow/builtin/*.js; do
    sed '1s/^export const meta/export async function body() { globalThis.args.meta/; $s/$/ }/' "$file" \
        >"$tools/workflows/${file##*/}"
done
check_javascript crates/musher-workflow/src/prelude.js docs/workflow.d.ts "$tools"/workflows/*.js
wait "$chromium"
[ -n "$musher" ] || exit 0

python3 scripts/check_action.py "$musher"
python3 scripts/steer_over_websocket.py "$musher"
python3 scripts/heavy_commands.py "$musher"
python3 scripts/web_with_chromium.py "$musher"
python3 scripts/acp_with_python_sdk.py "$musher"
python3 scripts/mcp_with_python_sdk.py "$musher"
python3 scripts/mcp_conformance.py "$musher" "$tools/npm/node_modules/.bin/conformance"
python3 scripts/mcp_client_conformance.py "$musher" "$tools/npm/node_modules/.bin/conformance"
python3 scripts/mcp_sign_in_with_python_sdk.py "$musher"
python3 scripts/mcp_client_with_everything.py "$musher" "$tools/npm/node_modules/.bin/mcp-server-everything"
python3 scripts/lsp_with_pylsp.py "$musher"
python3 scripts/lsp_with_tsc.py "$musher" "$tools/npm/node_modules"
python3 scripts/acp_child_with_python_sdk.py "$musher"
PYTHONPATH=integrations:scripts "$tools/harbor/bin/python" scripts/harbor_check/trials.py "$musher"
