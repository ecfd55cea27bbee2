# Runs checkpost.toml on pull requests, in the merge queue, and on the default branch, where it writes the baseline.
name: Checkpost

on:
  pull_request:
  merge_group:
  push:
    branches: [main]

permissions: {}

jobs:
  check:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write # for the comment
      id-token: write # for the server
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          fetch-depth: 0
          persist-credentials: false
      # Install the project's tools here.
      - uses: OWNER/checkpost@main
        with:
          comment: true # leave it out if you use the GitHub App, which comments too
          # Nothing is uploaded until this variable is set.
          server: ${{ vars.CHECKPOST_SERVER }}
