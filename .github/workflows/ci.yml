name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        command:
          - .ci/run
          - cargo test --workspace -- --ignored
          - tests/clients/run
          - tests/deploy/run
          - tests/deploy/run --upgrade
          - tests/deploy/run --sam-build
          - tests/packaging/run
          - tests/simulate 0..5000
          - tests/overlap/run
          - tests/planted/run
    steps:
      - uses: actions/checkout@v4
        with: { fetch-depth: 0 }
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
      - uses: actions/cache@v4
        with:
          path: ~/.cache/surehook
          key: ${{ matrix.command }}-${{ hashFiles('Cargo.lock') }}
      - run: ${{ matrix.command }}

  # It downloads RustSec's database, so it is not in .ci/run.
  advisories:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: |
          micromamba create --quiet --yes --prefix "$RUNNER_TEMP/deny" --channel conda-forge cargo-deny
          PATH=$PATH:$RUNNER_TEMP/deny/bin cargo deny check advisories
