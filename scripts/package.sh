#!/usr/bin/env bash
# Builds an archive and, where dpkg-deb exists, a Debian package, both in target/package.
# Usage: scripts/package.sh [PATH_TO_MUSHER [PATH_TO_STATIC_MUSHER]]
# Without a path, it builds with the `dist` profile. The static binary is for other machines.
set -euo pipefail
umask 022
musher=${1:+$(realpath "$1")}
static=${2:+$(realpath "$2")}
cd "$(dirname "$0")/.."
if [ -z "$musher" ]; then
    if [ "$(uname -s)" = Linux ]; then
        # Only the last crate is built twice.
        cargo rustc --profile dist --locked --target-dir target --bin musher -- \
            -C target-feature=+crt-static
        static=$PWD/target/dist/musher-static
        cp target/dist/musher "$static"
    fi
    cargo build --profile dist --locked --target-dir target
    musher=$PWD/target/dist/musher
fi
version=$("$musher" --version | cut -d' ' -f2)
name=musher-$version-$(uname -m)-$(uname -s | tr '[:upper:]' '[:lower:]')
out=$PWD/target/package
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

prefix=$scratch/$name
share=$prefix/share
docs=$share/doc/musher
mkdir -p "$out" "$prefix/bin" "$docs" \
    "$share"/{bash-completion/completions,zsh/site-functions,fish/vendor_completions.d}
install -m 755 "$musher" "$prefix/bin/musher"
if [ -n "$static" ]; then
    install -D -m 755 "$static" "$prefix/lib/musher/musher-static"
    install -m 755 "$static" "$out/$name-static"
    echo "$out/$name-static"
fi
"$musher" completions bash >"$share/bash-completion/completions/musher"
"$musher" completions zsh >"$share/zsh/site-functions/_musher"
"$musher" completions fish >"$share/fish/vendor_completions.d/musher.fish"
"$musher" man --into "$share/man/man1"
gzip -9n "$share"/man/man1/*.1
cp -R ./*.md LICENSE-MIT LICENSE-APACHE docs "$docs"
python3 scripts/dependencies.py --notices >"$docs/THIRD-PARTY-NOTICES"
tar -czf "$out/$name.tar.gz" --owner 0 --group 0 -C "$scratch" "$name"
echo "$out/$name.tar.gz"

if ! command -v dpkg-deb >/dev/null; then
    echo "no Debian package was built, as dpkg-deb is missing" >&2
    exit
fi
root=$scratch/root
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
glibc=$(grep -aoE 'GLIBC_2\.[0-9]+' "$musher" | cut -d_ -f2 | sort -V | tail -1)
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
Description: coding agent and sub-agent runtime
 An agent hands work to a tree of other agents, on any model. You can watch,
 steer and stop each one from a terminal, an editor, an MCP client or JSON-RPC.
CONTROL
package=$out/musher_${version}_$architecture.deb
dpkg-deb --root-owner-group --build "$root" "$package" >/dev/null
echo "$package"
