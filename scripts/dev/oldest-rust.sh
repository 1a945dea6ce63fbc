#!/usr/bin/env bash
# Checks that the code and its tests compile with the oldest Rust that Cargo.toml claims.
#
# Usage: scripts/dev/oldest-rust.sh
#
# That Rust is fetched once from conda-forge, into the cache, so it needs micromamba.
set -euo pipefail
cd "$(dirname "$0")/../.."

version=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
rust=${XDG_CACHE_HOME:-$HOME/.cache}/rtdw/ci/rust-${version:?Cargo.toml has no rust-version}
if [[ ! -x $rust/bin/cargo ]]; then
    micromamba create --quiet -y -p "$rust" --override-channels -c conda-forge "rust=$version"
fi

export PATH=$rust/bin:$PATH RUSTC=$rust/bin/rustc
rustc --version
# A folder of its own, so that this never waits for the usual build or disturbs it.
cargo check --locked --all-targets --target-dir "${CARGO_TARGET_DIR:-target}/oldest-rust"
