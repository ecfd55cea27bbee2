# Releases the version in Cargo.toml. The tag comes last, so that the action at that tag pins its own archives.
name: Release

on: workflow_dispatch

permissions: {}

concurrency: release

defaults:
  run:
    shell: bash

jobs:
  draft:
    runs-on: ubuntu-latest
    permissions:
      contents: write
    outputs:
      tag: ${{ steps.draft.outputs.tag }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - run: cargo install --locked cargo-deny@0.19.0 && cargo deny --locked check
      - id: draft
        run: |
          tag=v$(cargo pkgid | sed 's/.*[#@]//')
          if gh api "repos/$GITHUB_REPOSITORY/git/ref/tags/$tag" --silent 2>/dev/null; then
            echo "::error::$tag is already released: raise the version in Cargo.toml."
            exit 1
          fi
          # The draft of a try that failed.
          gh release delete "$tag" --yes 2>/dev/null || true
          gh release create "$tag" --draft --title "$tag" --notes-file CHANGELOG.md
          echo "tag=$tag" >>"$GITHUB_OUTPUT"
        env:
          GH_TOKEN: ${{ github.token }}

  build:
    needs: draft
    strategy:
      matrix:
        include:
          - { platform: linux-x64, os: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { platform: linux-arm64, os: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
          - { platform: macos-arm64, os: macos-15, target: aarch64-apple-darwin }
          - { platform: macos-x64, os: macos-15-intel, target: x86_64-apple-darwin }
          - { platform: windows-x64, os: windows-2025, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.os }}
    permissions:
      contents: write
    env:
      PLATFORM: ${{ matrix.platform }}
      TARGET: ${{ matrix.target }}
      AWS_LC_SYS_PREBUILT_NASM: "1"
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update && sudo apt-get install --yes musl-tools
          echo TARGET_CC=musl-gcc >>"$GITHUB_ENV"
      - run: |
          rustup target add "$TARGET"
          cargo build --locked --profile dist --target "$TARGET"
          release/package.sh "target/$TARGET/dist" "$PLATFORM" archives
          release/try.sh archives/*
      - run: gh release upload "$TAG" archives/* --clobber
        env:
          GH_TOKEN: ${{ github.token }}
          TAG: ${{ needs.draft.outputs.tag }}

  publish:
    needs: [draft, build]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - run: |
          gh release download "$TAG" --dir archives
          python3 release/pin.py "$TAG" archives
          gh release upload "$TAG" archives/SHA256SUMS --clobber
          git -c user.name='github-actions[bot]' -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
            commit --message "Pin the archives of $TAG" action.yml
          git tag "$TAG"
          gh auth setup-git
          git push --atomic origin "HEAD:$GITHUB_REF" "refs/tags/$TAG"
          gh release edit "$TAG" --draft=false
        env:
          GH_TOKEN: ${{ github.token }}
          TAG: ${{ needs.draft.outputs.tag }}
