#!/usr/bin/env bash
# Tries what release.sh built: unpacks the archive, installs the package, runs the shop's warehouse from each as a
# user who has no checkout and no compiler on PATH, and removes the package again.
#
# Usage: scripts/dev/test-release.sh FOLDER     as root, on a machine where the package rtdw is not installed
set -euo pipefail

ROOT=$(cd "$(dirname "$0")/../.." && pwd)

die() {
    echo "test-release.sh: $*" >&2
    exit 2
}

# expect WHAT WANTED FOUND
expect() { [[ $3 = "$2" ]] || die "$1: expected '$2', found '$3'"; }

# check_files PREFIX ZSH_FOLDER
check_files() {
    local prefix=$1 source name file
    for source in "$ROOT"/src/bin/*; do
        name=$(basename "$source" .rs)
        for file in "bin/$name" "share/man/man1/$name.1.gz" "share/bash-completion/completions/$name" \
            "share/zsh/$2/_$name" "share/fish/vendor_completions.d/$name.fish"; do
            [[ -s $prefix/$file ]] || die "$prefix/$file is missing or empty"
        done
    done
    for source in "$ROOT"/scripts/systemd/*; do
        cmp "$source" "$prefix/lib/systemd/system/$(basename "$source")"
    done
    [[ ! -e $prefix/share/rtdw/scripts/dev ]] || die "$prefix has the contributors' scripts"
}

# run_warehouse PREFIX: the demo runs the same steps as cron, and ends by checking its own results.
run_warehouse() (
    local prefix=$1 home
    home=$(mktemp -d -p "$SCRATCH")
    chown nobody "$home"
    cd "$home"
    as_user() {
        setpriv --reuid nobody --regid nogroup --clear-groups env -i HOME="$home" \
            PATH="$prefix/bin:/usr/bin:/bin" RTDW_HOME="$home/warehouse" "$@"
    }
    as_user "$prefix/share/rtdw/scripts/demo.sh" >/dev/null
    expect "orders" 600 "$(as_user table-query table:dm_orders --count)"
    expect "page views" '{"pv":20000}' \
        "$(as_user table-query --sql "SELECT SUM(pv) AS pv FROM dm_traffic WHERE _by = 'stat_date'")"
)

is_installed() { dpkg --status rtdw &>/dev/null; }

[[ $# = 1 && -f $1/SHA256SUMS ]] || die "usage: scripts/dev/test-release.sh FOLDER, which release.sh has written"
((EUID == 0)) || die "installing the package needs root"
! is_installed || die "the package rtdw is installed, and this test would remove it"

cd "$1"
sha256sum --check --quiet SHA256SUMS
archive=$(grep -o 'rtdw.*\.tar\.gz$' SHA256SUMS)
package=$(grep -o 'rtdw.*\.deb$' SHA256SUMS)

SCRATCH=$(mktemp -d)
chmod 755 "$SCRATCH"
trap 'rm -rf "$SCRATCH"; ! is_installed || dpkg --purge rtdw' EXIT

# The archive comes first, so that the package cannot supply what it lacks.
echo "Trying $archive"
unpacked=$SCRATCH/unpacked
mkdir "$unpacked"
tar -xf "$archive" -C "$unpacked" --strip-components 1 --no-overwrite-dir
check_files "$unpacked" site-functions
run_warehouse "$unpacked"

echo "Trying $package, which depends on $(dpkg-deb --field "$package" Depends)"
# Slim images tell dpkg to leave out manual pages.
dpkg --install --path-include '*' "$package"
expect "files that differ from the package's sums" "" "$(dpkg --verify rtdw)"
check_files /usr vendor-completions
expect "rtdw.target" disabled "$(systemctl --root / is-enabled rtdw.target)"
run_warehouse /usr

dpkg --remove rtdw
! is_installed || die "dpkg still knows the package after its removal"
while read -r _ file; do
    [[ ! -e /$file ]] || die "/$file is left after the removal"
done < <(dpkg-deb --info "$package" md5sums)
echo "The archive and the package work."
