name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  bundle:
    strategy:
      matrix:
        include:
          - { architecture: x86_64, runner: ubuntu-24.04 }
          - { architecture: arm64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    env:
      BUNDLE: surehook-${{ github.ref_name }}-${{ matrix.architecture }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: { python-version: "3.11" }
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: pip install cargo-zigbuild==0.24.1 ziglang==0.17.1
      - run: infra/bundle --architecture ${{ matrix.architecture }} "$BUNDLE"
      - run: '"$BUNDLE/surehook" --version | grep -Fx "surehook ${GITHUB_REF_NAME#v}"'
        name: The tag is the version
      # The docs' commands, and so these tests, are for x86_64.
      - run: tests/deploy/run --bundle "$BUNDLE"
        if: matrix.architecture == 'x86_64'
      - run: tar -czf "$BUNDLE.tar.gz" "$BUNDLE"
      - uses: actions/upload-artifact@v4
        with: { name: "${{ matrix.architecture }}", path: "*.tar.gz" }

  attach:
    needs: bundle
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
    steps:
      - uses: actions/download-artifact@v4
        with: { merge-multiple: true }
      - run: sha256sum -- *.tar.gz >SHA256SUMS
      # A tag that was made on GitHub's page has its release already.
      - run: gh release view "$GITHUB_REF_NAME" || gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes
      - run: gh release upload "$GITHUB_REF_NAME" --clobber -- *.tar.gz SHA256SUMS
