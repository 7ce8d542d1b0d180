name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions: {}

env:
  RUSTUP_TOOLCHAIN: "1.95"

defaults:
  run:
    shell: bash

jobs:
  # Each binary is built on its own kind of machine, so that it can be run before it is shipped.
  build:
    strategy:
      matrix:
        include:
          # A binary needs the glibc that it was built with, and the container's is older than the runner's.
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04, container: "rust:1.95-bookworm" }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm, container: "rust:1.95-bookworm" }
          - { target: aarch64-apple-darwin, runner: macos-15 }
          - { target: x86_64-apple-darwin, runner: macos-15-intel }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    timeout-minutes: 90
    permissions:
      contents: read
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Check that the tag names this version
        run: |
          id=$(cargo pkgid --package sprag)
          if [[ $GITHUB_REF_NAME != "v${id##*[#@]}" ]]; then
            echo "The tag must be v${id##*[#@]}, as in Cargo.toml." >&2
            exit 1
          fi
      - run: cargo build --profile dist --locked --package sprag --target "$TARGET"
      - name: Run the demo
        run: |
          "target/$TARGET/dist/sprag" demo
      - run: .ci/archive "target/$TARGET/dist/sprag" "$TARGET" dist
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: dist
          if-no-files-found: error

  # The only job that can write runs none of the repository's code.
  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - run: sha256sum -- *.tar.gz >SHA256SUMS
      - name: Publish the release
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes ./*.tar.gz SHA256SUMS
