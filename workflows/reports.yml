# Gates and uploads reports that other steps made. It needs no checkpost.toml.
name: Checkpost

on:
  pull_request:
  push:
    branches: [main]

permissions: {}

jobs:
  test:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      id-token: write # for the server
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          fetch-depth: 0
          persist-credentials: false
      # Let this step fail the job: Checkpost reads the reports, and does not see how their tool ended.
      - run: python3 -m pytest --junitxml=junit.xml --cov --cov-report=xml:coverage.xml
      - uses: OWNER/checkpost@main
        if: ${{ !cancelled() }}
        with:
          server: ${{ vars.CHECKPOST_SERVER }}
          reports: |
            junit.xml
            coverage.xml
