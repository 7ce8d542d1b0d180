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
        target: [x86_64-unknown-linux-gnu, aarch64-unknown-linux-gnu, aarch64-apple-darwin, x86_64-apple-darwin]
        feature: ["", cluster]
        include:
          # A binary needs the glibc that it was built with, and the container's is older than the runner's.
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04, container: "rust:1.95-bookworm" }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm, container: "rust:1.95-bookworm" }
          - { target: aarch64-apple-darwin, runner: macos-15 }
          - { target: x86_64-apple-darwin, runner: macos-15-intel }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    timeout-minutes: 120
    permissions:
      contents: read
    env:
      TARGET: ${{ matrix.target }}
      FEATURE: ${{ matrix.feature }}
      BINARY: target/${{ matrix.target }}/dist/sprag
      # The wheels' tag names it too, in release/packages.py.
      MACOSX_DEPLOYMENT_TARGET: "11.0"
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
      # The LGPL asks for the source of the very version that is linked in.
      - name: Fetch glibc and its source
        if: runner.os == 'Linux'
        run: |
          sed -i 's/^Types: deb$/Types: deb deb-src/' /etc/apt/sources.list.d/debian.sources
          apt-get update
          apt-get install -y libc6-dev
          mkdir dist glibc-source
          (cd glibc-source && apt-get source --download-only "glibc=$(dpkg-query -W -f '${source:Version}' libc6-dev)")
          if [[ $TARGET == x86_64-* && -z $FEATURE ]]; then tar -cf dist/glibc-source.tar glibc-source; fi
      - name: Build, run the demo, and pack
        run: |
          cargo build --profile dist --locked --package sprag --features "$FEATURE" --target "$TARGET"
          "$BINARY" demo
          .ci/archive "$BINARY" "$TARGET" dist ${FEATURE:+"$FEATURE"}
      # This compiles only the last crate again.
      - name: Link statically, run the demo, and pack
        if: runner.os == 'Linux'
        run: |
          cargo rustc --profile dist --locked --package sprag --bin sprag --features "$FEATURE" --target "$TARGET" \
            -- -C target-feature=+crt-static
          mkdir empty && cp "$BINARY" empty && chroot empty /sprag --version
          "$BINARY" demo
          .ci/archive "$BINARY" "$TARGET" dist static ${FEATURE:+"$FEATURE"}
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}-${{ matrix.feature || 'plain' }}
          path: dist
          if-no-files-found: error

  packages:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          pattern: "*-plain"
          merge-multiple: true
          path: archives
      - name: Make the wheels and the npm packages
        run: |
          python3 -m venv venv
          venv/bin/pip install --requirement release/requirements.txt
          venv/bin/python release/packages.py --out dist archives/*.tar.gz
      - name: Run the demo from each
        run: |
          venv/bin/pip install --no-index --find-links dist sprag-cli
          venv/bin/sprag demo
          npm install --global --offline --prefix npm ./dist/sprag-[0-9]*.tgz ./dist/sprag-linux-x64-[0-9]*.tgz
          npm/bin/sprag demo
      - uses: actions/upload-artifact@v7
        with:
          name: packages
          path: dist
          if-no-files-found: error

  # The only job that can write runs none of the repository's code.
  publish:
    needs: packages
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - run: sha256sum -- *.tar *.tar.gz *.whl *.tgz >SHA256SUMS
      - name: Publish the release
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes ./*
