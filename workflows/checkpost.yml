# The workflow that the server dispatches, to check a commit or to probe the set-up. It must be on the default branch,
# as .github/workflows/checkpost.yml.
name: Checkpost
# The server finds a run by its title when GitHub's answer to the dispatch is lost.
run-name: Checkpost ${{ inputs.checkpost-id }}

on:
  workflow_dispatch:
    inputs:
      checkpost-id:
        description: The server's id for this dispatch
        required: true
      commit:
        description: The commit to check
      server:
        description: The server's public URL
        required: true
      probe:
        description: Only see whether the repository is set up
        default: "false"

permissions: {}

jobs:
  check:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      id-token: write # for the server
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          ref: ${{ inputs.commit }}
          fetch-depth: 0
          persist-credentials: false
      # Install the project's tools here.
      - uses: OWNER/checkpost@main
        with:
          server: ${{ inputs.server }}
          probe: ${{ inputs.probe }}
