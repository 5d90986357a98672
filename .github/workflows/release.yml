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
          - { system: windows-2025, target: x86_64-pc-windows-gnu }
          - { system: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.system }}
    timeout-minutes: 120
    defaults:
      run:
        shell: bash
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
      - if: runner.os == 'Windows'
        uses: msys2/setup-msys2@v2
        with:
          msystem: MINGW64
          install: mingw-w64-x86_64-gcc
          path-type: inherit
      - name: Install the minimum Rust version
        run: |
          rustup toolchain install "1.95-$TARGET" --profile minimal
          rustup default "1.95-$TARGET"

      - if: runner.os != 'Windows'
        run: scripts/wheel && cargo test --locked --features cli
      - if: runner.os == 'Windows'
        shell: msys2 {0}
        run: scripts/wheel && cargo test --locked --features cli
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist/*.whl

      # On Windows this shell has none of MSYS2's libraries, as a user's would not.
      - name: Test the installed wheel
        run: |
          test "$(wc -c <dist/*.whl)" -lt 8000000
          python -m pip install dist/*.whl numpy pytest pytest-xdist safetensors
          anydevice doctor --device cpu
          cd tests/python && python -m pytest devices/test_config.py
      - if: runner.os == 'macOS'
        name: Test Metal
        run: anydevice doctor --device mps --quick
