# Builds and tests each platform on its own hardware, and keeps the files of a release as artifacts. It publishes nothing.
name: build

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

env:
  CARGO_INCREMENTAL: 0
  RUSTUP_TOOLCHAIN: 1.95.0

jobs:
  checks:
    runs-on: ubuntu-24.04
    container: rust:1.95.0-bookworm
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: apt-get update -qq && apt-get install -qq python3-venv python3-dev
      - run: rustup component add clippy rustfmt
      - run: .ci/run
      - run: .ci/run other_cpus

  rust:
    strategy:
      fail-fast: false
      matrix:
        # The oldest Ubuntu, since the C archive needs the glibc that it was built with.
        os: [ubuntu-22.04, ubuntu-22.04-arm, windows-2025, macos-15, macos-15-intel]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: scripts/test rust
      - run: scripts/c-archive
        env:
          CC: gcc
      - uses: actions/upload-artifact@v4
        with:
          name: c-archive-${{ matrix.os }}
          path: target/c-archive/*.tar.gz
          if-no-files-found: error

  wheels:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, windows-2025, macos-15, macos-15-intel]
        # The first gives the wheel for every Python with a GIL.
        python: ["3.11", "3.14t"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: python -m pip install -r .ci/builders.txt
      - run: maturin build --locked --release --out dist --interpreter python ${{ runner.os == 'Linux' && '--zig --compatibility manylinux2014' || '' }}
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.os }}-${{ matrix.python }}
          path: dist/*.whl
          if-no-files-found: error

  python:
    needs: wheels
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, windows-2025, macos-15, macos-15-intel]
        python: ["3.11", "3.12", "3.13", "3.14", "3.14t"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v5
        with:
          name: wheel-${{ matrix.os }}-${{ matrix.python == '3.14t' && '3.14t' || '3.11' }}
          path: dist
      - run: python -m pip install --only-binary ':all:' dist/*.whl pytest scipy
      - run: python .ci/first_example.py
      - run: python -m pytest -q @.ci/portable-python-tests

  sources:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: .ci/run sources
      - run: cargo package --locked -p cinn-jit
      - uses: actions/upload-artifact@v4
        with:
          name: sources
          path: |
            target/sources/*.tar.gz
            target/package/*.crate
          if-no-files-found: error
