#!/usr/bin/env bash
# Packs a built binary as a tarball, and as a .deb where dpkg-deb is installed: dist.sh BINARY FOLDER
set -euo pipefail
umask 022

root=$(cd "$(dirname "$0")/.." && pwd)
binary=$(realpath "$1")
out=$(mkdir -p "$2" && realpath "$2")
version=$("$binary" --version | cut -d ' ' -f 2)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The files that both have, under a prefix.
lay_out() {
    local share=$1/share
    mkdir -p "$1/bin" "$share"/{bash-completion/completions,zsh/vendor-completions,fish/vendor_completions.d}
    mkdir -p "$share"/{contextor,doc/contextor}
    strip -o "$1/bin/contextor" "$binary"
    "$binary" completions bash >"$share/bash-completion/completions/contextor"
    "$binary" completions zsh >"$share/zsh/vendor-completions/_contextor"
    "$binary" completions fish >"$share/fish/vendor_completions.d/contextor.fish"
    "$binary" manual "$share/man/man1"
    gzip -9n "$share"/man/man1/*.1
    # Without the plugins of whoever packs it.
    CONTEXTOR_PLUGINS='' XDG_DATA_HOME=$work/none "$binary" schema >"$share/contextor/topology.schema.json"
    cp -r "$root/README.md" "$root/CHANGELOG.md" "$root/docs" "$share/doc/contextor"
    cp "$root/LICENSE" "$share/doc/contextor/copyright"
    (cd "$root" && cargo tree --locked --package contextor-cli --edges normal --prefix none --format '{p}: {l}') |
        grep -v '^contextor' | sed 's/ (\*)$//' | sort -u >"$share/doc/contextor/third-party-crates"
    install -D -m 644 "$root/packaging/contextor.service" "$1/lib/systemd/system/contextor.service"
}

pack_tarball() {
    local name
    name=contextor-$version-$(uname -m)-linux
    cp -r "$work/usr" "$work/$name"
    sed -i 's|=/usr/bin/|=/usr/local/bin/|' "$work/$name/lib/systemd/system/contextor.service"
    mv "$work/$name/share/zsh/"{vendor-completions,site-functions}
    tar --create --gzip --owner 0 --group 0 --sort name --file "$out/$name.tar.gz" --directory "$work" "$name"
    echo "$out/$name.tar.gz"
}

pack_deb() {
    local tree=$work/deb architecture libraries
    architecture=$(dpkg --print-architecture)
    mkdir -p "$tree/DEBIAN" "$work/debian"
    mv "$work/usr" "$tree/usr"
    install -D -m 644 "$root/packaging/contextor.default" "$tree/etc/default/contextor"
    install -m 755 "$root/packaging/"{postinst,prerm} "$tree/DEBIAN"
    echo /etc/default/contextor >"$tree/DEBIAN/conffiles"
    # dpkg-shlibdeps insists on this file.
    touch "$work/debian/control"
    libraries=$(cd "$work" && dpkg-shlibdeps -O "$tree/usr/bin/contextor" 2>/dev/null | cut -d = -f 2-)
    cat >"$tree/DEBIAN/control" <<END
Package: contextor
Version: $version
Architecture: $architecture
Maintainer: The Contextor project
Installed-Size: $(du -sk "$tree/usr" | cut -f 1)
Depends: $libraries
Recommends: ca-certificates
Section: utils
Priority: optional
Description: stream processing for sensor data
 Fuses and analyses streams from MQTT, Kafka, files and databases. Topologies
 are written in YAML or drawn in a browser, and algorithms are sandboxed
 WebAssembly components.
END
    dpkg-deb --root-owner-group -Zgzip --build "$tree" "$out/contextor_${version}_$architecture.deb" >/dev/null
    echo "$out/contextor_${version}_$architecture.deb"
}

if grep -qE 'npm (was not found|[a-z]+` failed in host/console) when this binary was built' "$binary"; then
    echo "$binary has no web console. Install Node.js 20.19 or later with npm, and build again." >&2
    exit 1
fi
lay_out "$work/usr"
pack_tarball
if command -v dpkg-deb >/dev/null; then pack_deb; else echo "There is no .deb, since dpkg-deb is not installed." >&2; fi
