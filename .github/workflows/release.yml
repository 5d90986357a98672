# Builds each wheel and tests it on its own system. The wheels are kept as artifacts, and nothing is
# published.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { system: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { system: ubuntu-24.04, target: x86_64-pc-windows-gnu }
          - { system: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.system }}
    timeout-minutes: 120
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - if: runner.os == 'Linux'
        uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /home/runner/.local/bin/micromamba
          init-shell: none
      - if: contains(matrix.target, 'windows')
        run: .ci/install g++-mingw-w64-x86-64-posix
      - name: Install the minimum Rust version
        run: |
          rustup toolchain install 1.95 --profile minimal --target "$TARGET"
          rustup default 1.95
      - run: scripts/wheel "$TARGET" && cargo test --locked --features cli
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist/*.whl

  installed:
    needs: wheel
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { system: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { system: windows-2025, target: x86_64-pc-windows-gnu }
          - { system: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.system }}
    timeout-minutes: 30
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist
      - name: Test the installed wheel
        run: |
          python -m pip install dist/*.whl numpy pytest pytest-xdist safetensors
          anydevice doctor --device cpu
          cd tests/python && python -m pytest devices/test_config.py
      - if: runner.os == 'macOS'
        name: Test Metal
        run: anydevice doctor --device mps --brief
