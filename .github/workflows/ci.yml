# The part of .ci/run that needs neither servers nor ../shared.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  # A fixed version, since each new clippy brings new warnings, which would fail a change that did not cause them.
  RUSTUP_TOOLCHAIN: "1.95.0"

jobs:
  check:
    name: Linters, and the tests without a server
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: sudo apt-get update -q && sudo apt-get install -qy libssl-dev pkg-config shellcheck
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - run: scripts/dev/check.sh

  oldest-rust:
    name: The oldest Rust that Cargo.toml claims
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: sudo apt-get update -q && sudo apt-get install -qy libssl-dev pkg-config
      - run: |
          version=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
          rustup toolchain install "$version" --profile minimal
          cargo "+$version" check --locked --all-targets

  release:
    name: The archive and the Debian package
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: sudo apt-get update -q && sudo apt-get install -qy dpkg-dev libssl-dev pkg-config
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: scripts/dev/release.sh target/dist
      - run: sudo scripts/dev/test-release.sh target/dist
