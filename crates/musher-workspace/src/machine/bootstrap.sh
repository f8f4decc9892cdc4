# Starts a worker, and first copies Musher here if it is missing. `sh` reads this from its input,
# between braces, after lines that set $name, $bytes and $is_pinned.
# shellcheck shell=sh disable=SC2154,SC3067

serve() {
    # A scheduler kills what is left once this shell ends, so it waits for the clearing up.
    trap : HUP INT TERM
    "$1" workspace --stdio
    status=$?
    [ "$status" -le 128 ] || sleep 3
    exit "$status"
}

# The connection may drop without a word.
receive() {
    if command -v timeout >/dev/null; then timeout 900 head "$@"; else head "$@"; fi
}

if [ -z "$is_pinned" ] && command -v musher >/dev/null; then
    echo musher-installed
    serve musher
fi

for folder in "${XDG_CACHE_HOME:-$HOME/.cache}/musher" "${TMPDIR:-/tmp}/musher-$(id -u)" ""; do
    (umask 077 && mkdir -p "$folder") 2>/dev/null && [ -O "$folder" ] && [ -w "$folder" ] && break
done
program=${folder:?neither the home nor the temporary directory is writable}/$name

is_whole() { [ -x "$1" ] && [ $(($(wc -c <"$1"))) = "$bytes" ]; }

if ! is_whole "$program"; then
    echo "musher-missing $(uname -sm)"
    [ "$(receive -n 1)" = go ] || exit 1
fi
# Another workspace may have brought it meanwhile.
if ! is_whole "$program"; then
    draft=$(mktemp "$program.XXXXXX") || exit 1
    trap 'rm -f "$draft"' EXIT
    trap 'exit 1' HUP INT PIPE TERM
    echo musher-send
    receive -c "$bytes" >"$draft" && chmod 700 "$draft" || exit 1
    is_whole "$draft" && mv -f "$draft" "$program" || exit 1
    find "$folder" -name 'musher-*' -type f -mtime +30 -exec rm -f {} +
fi
echo musher-copied
serve "$program"
