name: Wheels

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  # Each wheel is built and tested on its own architecture. One abi3 wheel serves every Python but the
  # free-threaded ones, which have no stable ABI before 3.15.
  wheel:
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu, libc: "2014" }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu, libc: "2014" }
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-musl, libc: musllinux_1_2 }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl, libc: musllinux_1_2 }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc }
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu, libc: "2014", free: 3.14t }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu, libc: "2014", free: 3.14t }
          - { runner: macos-15, target: aarch64-apple-darwin, free: 3.14t }
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.free || '3.13' }}
      - name: Make the README's links work in the package's description
        run: python .ci/pin-links README.md
      # The second path is that of the container which builds for Linux.
      - name: Keep the build's paths out of the wheel
        run: |
          cargo_home=$(python -c 'import pathlib; print(pathlib.Path.home() / ".cargo")')
          echo "RUSTFLAGS=--remap-path-prefix=$cargo_home=cargo --remap-path-prefix=/root/.cargo=cargo" >> "$GITHUB_ENV"
      - uses: PyO3/maturin-action@v1
        with:
          maturin-version: v1.17.3
          target: ${{ matrix.target }}
          manylinux: ${{ matrix.libc || 'auto' }}
          args: --release --locked --out dist ${{ matrix.free && format('--interpreter {0}', matrix.free) || '' }}
      - run: python .ci/check-wheel dist/*.whl
      - name: Test the free-threaded wheel
        if: matrix.free
        run: |
          python -m pip install --requirement requirements/free-threaded.txt dist/*.whl
          python -m pytest tests/test_concurrency.py
      - name: Test the wheel
        if: matrix.libc != 'musllinux_1_2' && !matrix.free
        run: |
          python -m pip install --requirement requirements/test.txt dist/*.whl
          python -m pytest
      # The tests need scikit-learn, which has no wheel for musl.
      - name: Run the README's example from the wheel, on Alpine
        if: matrix.libc == 'musllinux_1_2'
        run: docker run --rm --volume "$PWD:/io" --workdir /io python:3.13-alpine .ci/check-install dist/*.whl
      - uses: actions/upload-artifact@v6
        with:
          name: dist-${{ matrix.target }}${{ matrix.free }}
          path: dist

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.10"
      - name: Make the README's links work in the package's description
        run: python .ci/pin-links README.md
      - uses: PyO3/maturin-action@v1
        with:
          maturin-version: v1.17.3
          command: sdist
          args: --out dist
      - run: .ci/check-install dist/*.tar.gz
      - uses: actions/upload-artifact@v6
        with:
          name: dist-source
          path: dist

  checks:
    if: github.ref_type == 'tag'
    uses: ./.github/workflows/checks.yml

  # Trusted publishing: the index must list this workflow and the environment "pypi".
  publish:
    if: github.ref_type == 'tag'
    needs: [wheel, sdist, checks]
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - name: Check that the tag names the version that was built
        run: test -f "dist/gradfit-${GITHUB_REF_NAME#v}.tar.gz"
      - uses: pypa/gh-action-pypi-publish@release/v1
