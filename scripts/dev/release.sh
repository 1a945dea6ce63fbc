#!/usr/bin/env bash
# Builds a release archive and a Debian package, for machines like this one, and prints their paths.
#
# Usage: scripts/dev/release.sh [FOLDER]     by default into target/dist
#
# The binaries are built first, unless $RTDW_BIN names a folder that has them.
# $RTDW_MAINTAINER is the package's maintainer, as in 'Name <address>'.
# It needs a git checkout and Debian's dpkg-dev, and does not need root.
set -euo pipefail
umask 022

ROOT=$(cd "$(dirname "$0")/../.." && pwd)
TARGET=${CARGO_TARGET_DIR:-$ROOT/target}

die() {
    echo "release.sh: $*" >&2
    exit 2
}

# The binaries, and the manual pages and completions that they make of their own flags.
add_binaries() {
    local prefix=$1 source name
    local admin=$prefix/bin/warehouse-admin
    local bash=$prefix/share/bash-completion/completions
    local zsh=$prefix/share/zsh/site-functions
    local fish=$prefix/share/fish/vendor_completions.d

    for source in "$ROOT"/src/bin/*; do
        name=$(basename "$source" .rs)
        [[ -x $BIN/$name ]] || die "$BIN has no $name; RTDW_BIN must name a folder with all the binaries"
        install -D "$BIN/$name" "$prefix/bin/$name"
    done

    "$admin" man --to "$prefix/share/man/man1"
    gzip -9 --no-name "$prefix"/share/man/man1/*.1

    # Each shell loads a command's completions on first use, from a file that is named after it.
    mkdir -p "$bash" "$zsh" "$fish"
    for source in "$prefix"/bin/*; do
        name=$(basename "$source")
        "$admin" completions bash "$name" >"$bash/$name"
        "$admin" completions zsh "$name" >"$zsh/_$name"
        "$admin" completions fish "$name" >"$fish/$name.fish"
    done
}

# copy_tracked FOLDER PATHSPEC...: only what git tracks, so that a stray file with a password is never shipped.
copy_tracked() {
    mkdir -p "$1"
    git -C "$ROOT" ls-files -z -- "${@:2}" |
        tar --create --directory "$ROOT" --mode 'u+w,go=rX' --null --files-from - |
        tar --extract --directory "$1" --no-same-owner
}

# Users edit a copy of the scripts, in /opt/rtdw/scripts, where the units look and where no upgrade writes.
add_examples() {
    local prefix=$1
    # The last three are only other names for scripts in dev. demo.sh finds its samples beside its own folder.
    copy_tracked "$prefix/share/rtdw" scripts testdata/demo ':!scripts/dev' ':!scripts/'{bench,check,services}.sh
    copy_tracked "$prefix/share/doc/rtdw" README.md CONTRIBUTING.md docs
    install -D --mode 644 --target-directory "$prefix/lib/systemd/system" "$prefix"/share/rtdw/scripts/systemd/*
}

# write_archive PREFIX FILE: its one folder has the archive's name, and the layout of /usr/local.
write_archive() {
    tar --create --gzip --file "$2" --directory "$1" --transform "s,^,$(basename "$2" .tar.gz)/,S" \
        --sort name --owner 0 --group 0 --numeric-owner --mtime "@$SOURCE_DATE_EPOCH" bin lib share
}

# The packages that hold the libraries which the binaries link, with the versions that their symbols need.
linked_packages() (
    # dpkg-shlibdeps runs only in a source package, though it needs nothing from it.
    mkdir "$SCRATCH/debian"
    touch "$SCRATCH/debian/control"
    cd "$SCRATCH"
    dpkg-shlibdeps -O "$@" | sed 's/^shlibs:Depends=//'
)

# write_package TREE FILE
write_package() {
    local tree=$1 libraries size_kb
    # Debian's zsh reads site-functions only under /usr/local.
    mv "$tree"/usr/share/zsh/{site-functions,vendor-completions}
    mkdir "$tree/DEBIAN"
    libraries=$(linked_packages "$tree"/usr/bin/*)
    size_kb=$(du --summarize --apparent-size --block-size 1K "$tree/usr" | cut -f1)

    (cd "$tree" && find usr -type f -print0 | LC_ALL=C sort -z | xargs -0 md5sum) >"$tree/DEBIAN/md5sums"
    # The scripts' commands are in Debian's essential packages. Without tzdata, `date` takes any zone for UTC.
    # dpkg warns for ever of an installed package that lacks the field Maintainer.
    cat >"$tree/DEBIAN/control" <<CONTROL
Package: rtdw
Version: $VERSION
Architecture: $(dpkg --print-architecture)
Maintainer: ${RTDW_MAINTAINER:-not named}
Installed-Size: $size_kb
Depends: $libraries, tzdata
Recommends: ca-certificates
Suggests: cron
Section: database
Priority: optional
Description: real-time data warehouse made of single-purpose binaries
 The tools turn access logs and MySQL binlogs into fresh tables, exactly once,
 and are glued together by shell and cron. An example warehouse is in
 /usr/share/rtdw/scripts.
CONTROL
    dpkg-deb --root-owner-group -Zzstd -z9 --build "$tree" "$2" >/dev/null
}

[[ $# -le 1 && ${1:-} != -* ]] || die "usage: scripts/dev/release.sh [FOLDER]"
command -v dpkg-shlibdeps >/dev/null || die "dpkg-shlibdeps is missing; on Debian, apt-get install dpkg-dev"
# Every file gets the last commit's time, so the same binaries give the same bytes.
SOURCE_DATE_EPOCH=$(git -C "$ROOT" log -1 --format=%ct) || die "$ROOT is not a git checkout"
export SOURCE_DATE_EPOCH

if [[ -z ${RTDW_BIN:-} ]]; then
    cargo build --release --locked --manifest-path "$ROOT/Cargo.toml"
fi
BIN=${RTDW_BIN:-$TARGET/release}

SCRATCH=$(mktemp -d)
trap 'rm -rf "$SCRATCH"' EXIT
tree=$SCRATCH/tree
add_binaries "$tree/usr"
add_examples "$tree/usr"

VERSION=$("$tree/usr/bin/warehouse-admin" --version | cut -d' ' -f2)
archive=rtdw-$VERSION-$(uname -m)-linux.tar.gz
package=rtdw_${VERSION}_$(dpkg --print-architecture).deb
write_archive "$tree/usr" "$SCRATCH/$archive"
write_package "$tree" "$SCRATCH/$package"

# Only now, so that a run that fails leaves no half of a release.
out=${1:-$TARGET/dist}
mkdir -p "$out"
mv "$SCRATCH/$archive" "$SCRATCH/$package" "$out"
(cd "$out" && sha256sum "$archive" "$package" >SHA256SUMS)
printf '%s\n' "$out/$archive" "$out/$package"
