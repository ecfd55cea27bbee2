# Each job of the matrix is a suite, with a baseline of its own.
name: Checkpost

on:
  pull_request:
  push:
    branches: [main]

permissions: {}

jobs:
  check:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    permissions:
      contents: read
      id-token: write # for the server
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          fetch-depth: 0
          persist-credentials: false
      # Install the project's tools here.
      - uses: OWNER/checkpost@main
        with:
          server: ${{ vars.CHECKPOST_SERVER }}
