#!/usr/bin/env bash
# Builds the release files for this machine's system and processor in target/package.
# Usage: scripts/package.sh [--quick] [PATH_TO_MUSHER [PATH_TO_STATIC_MUSHER]]
# Without a path, it builds both with the `dist` profile. --quick hardly compresses.
set -euo pipefail
umask 022
level=6 deb_compression=xz
if [ "${1:-}" = --quick ]; then
    level=1 deb_compression=none
    shift
fi
musher=${1:+$(realpath "$1")}
static=${2:+$(realpath "$2")}
cd "$(dirname "$0")/.."
out=$PWD/target/package
system=$(uname -s | tr '[:upper:]' '[:lower:]')
summary="coding agent and sub-agent runtime"
licence=$(sed -n 's/^license = "\(.*\)"/\1/p' Cargo.toml)
# What Python's package index takes by default. npm's takes more.
max_wheel_bytes=$((100 << 20))

fail() {
    echo "$1" >&2
    exit 1
}

build() {
    if [ "$system" = linux ]; then
        # Only the last crate is built twice.
        cargo rustc --profile dist --locked --target-dir target -p musher --bin musher -- \
            -C target-feature=+crt-static
        static=$PWD/target/dist/musher-static
        cp target/dist/musher "$static"
    fi
    cargo build --profile dist --locked --target-dir target
    musher=$PWD/target/dist/musher
}

# Packs the folder $1 of the scratch folder as the file $2.
pack() {
    tar -cf - --owner 0 --group 0 -C "$scratch" "$1" | gzip -n "-$level" >"$out/$2"
    echo "$out/$2"
}

# Under the prefix $1, where Musher looks for the binary that it copies to other machines.
add_static() {
    [ -z "$static" ] || install -D -m 755 "$static" "$1/lib/musher/musher-static"
}

static_binary() {
    [[ $(readelf --program-headers "$static") != *INTERP* ]] || fail "$static is not static"
    [ "$("$static" --version)" = "musher $version" ] || fail "$static is not version $version"
    install -m 755 "$static" "$out/$name-static"
    echo "$out/$name-static"
}

glibc_notice() {
    cat <<NOTICE

==== $(getconf GNU_LIBC_VERSION)

The static binary, and the launcher of the wheel and the npm package, hold parts of the GNU C
Library, which is under the GNU Lesser General Public License, version 2.1 or later. Its source is at
https://sourceware.org/glibc/. To link them with another version, run scripts/package.sh in Musher's
source on a system that has it.

NOTICE
    cat /usr/share/common-licenses/LGPL-2.1 2>/dev/null ||
        echo "The licence is at https://www.gnu.org/licenses/old-licenses/lgpl-2.1.html."
}

archive() {
    mkdir -p "$prefix/bin" "$docs" \
        "$share"/{bash-completion/completions,zsh/site-functions,fish/vendor_completions.d}
    install -m 755 "$musher" "$prefix/bin/musher"
    add_static "$prefix"
    "$musher" completions bash >"$share/bash-completion/completions/musher"
    "$musher" completions zsh >"$share/zsh/site-functions/_musher"
    "$musher" completions fish >"$share/fish/vendor_completions.d/musher.fish"
    "$musher" man --into "$share/man/man1"
    gzip -9n "$share"/man/man1/*.1
    cp -R ./*.md LICENSE-MIT LICENSE-APACHE docs "$docs"
    python3 scripts/dependencies.py --notices >"$docs/THIRD-PARTY-NOTICES"
    [ "$system" != linux ] || glibc_notice >>"$docs/THIRD-PARTY-NOTICES"
    pack "$name" "$name.tar.gz"
}

wheel_and_npm_package() {
    local tree=$scratch/package wheel cpu
    install -D -m 755 "$musher" "$tree/libexec/musher"
    add_static "$tree"
    mkdir "$tree/bin"
    rustc --edition 2024 -O -C panic=abort -C strip=symbols -C target-feature=+crt-static \
        scripts/release/launcher.rs -o "$tree/bin/musher"
    cp "$docs"/{LICENSE-*,THIRD-PARTY-NOTICES} "$tree"

    wheel=$(python3 scripts/release/make_wheel.py "$tree" "$out" "$version" "$summary" "$licence" "$level")
    [ "$(wc -c <"$wheel")" -le "$max_wheel_bytes" ] || fail "$wheel is over $max_wheel_bytes bytes"
    echo "$wheel"

    cpu=$(uname -m | sed 's/x86_64/x64/; s/aarch64/arm64/')
    cat >"$tree/package.json" <<PACKAGE
{
  "name": "musher",
  "version": "$version",
  "description": "$summary",
  "license": "$licence",
  "os": ["linux"],
  "cpu": ["$cpu"],
  "bin": { "musher": "bin/musher" }
}
PACKAGE
    pack package "musher-$version-linux-$cpu.tgz"
}

# Uses up the archive's tree.
debian_package() {
    local root=$scratch/root architecture glibc package
    mkdir -p "$root/DEBIAN"
    {
        printf 'Under this licence or /usr/share/common-licenses/Apache-2.0, at your option.\n\n'
        cat LICENSE-MIT
    } >"$docs/copyright"
    mv "$share/zsh/site-functions" "$share/zsh/vendor-completions"
    mv "$prefix" "$root/usr"
    # Ubuntu 24.04 gives user namespaces, and so the full sandbox, only to programs with a profile.
    install -D -m 644 scripts/debian/apparmor "$root/usr/share/musher/apparmor"
    install -m 755 scripts/debian/postinst scripts/debian/postrm "$root/DEBIAN"
    architecture=$(dpkg --print-architecture)
    glibc=$(readelf --version-info "$musher" | grep -oE 'GLIBC_2\.[0-9]+' | cut -d_ -f2 | sort -V | tail -1)
    cat >"$root/DEBIAN/control" <<CONTROL
Package: musher
Version: $version
Architecture: $architecture
Maintainer: ${MAINTAINER:-The Musher project}
Section: devel
Priority: optional
Installed-Size: $(du -sk "$root/usr" | cut -f1)
Depends: libc6 (>= $glibc), libgcc-s1, ca-certificates
Recommends: git
Description: $summary
 An agent hands work to a tree of other agents, on any model. You can watch,
 steer and stop each one from a terminal, an editor, an MCP client or JSON-RPC.
CONTROL
    package=$out/musher_${version}_$architecture.deb
    dpkg-deb --root-owner-group "-Z$deb_compression" --build "$root" "$package" >/dev/null
    echo "$package"
}

[ -n "$musher" ] || build
version=$("$musher" --version | cut -d' ' -f2)
name=musher-$version-$(uname -m)-$system
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
prefix=$scratch/$name
share=$prefix/share
docs=$share/doc/musher
[[ $static != "$out"/* && $musher != "$out"/* ]] || fail "move the binaries out of $out first"
rm -rf "$out" && mkdir -p "$out"

[ -z "$static" ] || static_binary
archive
[ "$system" != linux ] || wheel_and_npm_package
if command -v dpkg-deb >/dev/null; then
    debian_package
else
    echo "no Debian package was built, as dpkg-deb is missing" >&2
fi
