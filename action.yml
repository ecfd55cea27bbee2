name: Checkpost
description: Runs a repository's checks, and shows only normalized, redacted results
branding:
  icon: check-circle
  color: green

inputs:
  directory:
    description: The folder that holds checkpost.toml
    default: .
  reports:
    description: Globs, one a line, for reports that other steps made; then no check is run
  base:
    description: The branch or commit to compare with, if not the event's
  baseline:
    description: An earlier result file, to tell new findings by
  comment:
    description: Keep one comment on the pull request, and suggest the tools' fixes
    default: "false"
  token:
    description: The token for the comment
    default: ${{ github.token }}
  server:
    description: The public URL of a Checkpost server to upload to
  fail-on-upload-error:
    description: Fail the step if the upload fails
    default: "true"
  suite:
    description: The name that baselines and comments are kept by, if not the job's id, folder and matrix
  matrix:
    description: The job's matrix, for the default suite
    default: ${{ toJSON(matrix) }}
  sarif-file:
    description: Also write SARIF to this file
  probe:
    description: Only report to the server whether the repository is set up
    default: "false"
  binary:
    description: A checkpost that is already on the machine

outputs:
  decision:
    description: pass, fail or error
    value: ${{ steps.check.outputs.decision }}
  errors:
    description: The number of errors
    value: ${{ steps.check.outputs.errors }}
  warnings:
    description: The number of warnings
    value: ${{ steps.check.outputs.warnings }}
  notes:
    description: The number of notes
    value: ${{ steps.check.outputs.notes }}
  new:
    description: The number of findings that the baseline lacks, if there is one
    value: ${{ steps.check.outputs.new }}
  fixed:
    description: The number of the baseline's findings that are gone, if there is one
    value: ${{ steps.check.outputs.fixed }}
  tests-passed:
    description: The number of tests that passed, if any were reported
    value: ${{ steps.check.outputs.tests-passed }}
  tests-failed:
    description: The number of tests that failed, if any were reported
    value: ${{ steps.check.outputs.tests-failed }}
  coverage:
    description: Line coverage in per cent, if it was reported
    value: ${{ steps.check.outputs.coverage }}
  result-file:
    description: The path of the result's JSON
    value: ${{ steps.check.outputs.result-file }}
  run-url:
    description: The run's page on the server, if the result was uploaded
    value: ${{ steps.check.outputs.run-url }}

runs:
  using: composite
  steps:
    - name: Find the runner
      id: find
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/action/find.sh"
      env:
        BINARY: ${{ inputs.binary }}
        ACTION_REPOSITORY: ${{ github.action_repository }}
        # A release's tag, the digest of the sources that it was built from, and its archives' lines from sha256sum.
        RELEASE: ""
        RELEASE_SOURCES: ""
        RELEASE_CHECKSUMS: ""

    - name: Restore an earlier build
      id: cache
      if: steps.find.outputs.cache-key != ''
      uses: actions/cache/restore@5a3ec84eff668545956fd18022155c47e93e2684 # v4.2.3
      with:
        path: ${{ steps.find.outputs.binary }}
        key: ${{ steps.find.outputs.cache-key }}

    - name: Build the runner
      if: steps.find.outputs.cache-key != '' && steps.cache.outputs.cache-hit != 'true'
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/action/build.sh"
      env:
        BINARY: ${{ steps.find.outputs.binary }}

    # Now, and not after the job: the check may fail it, and runs code that could replace the file.
    - name: Save the build
      if: steps.find.outputs.cache-key != '' && steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@5a3ec84eff668545956fd18022155c47e93e2684 # v4.2.3
      with:
        path: ${{ steps.find.outputs.binary }}
        key: ${{ steps.find.outputs.cache-key }}

    - name: Check
      id: check
      shell: bash
      run: exec bash "$GITHUB_ACTION_PATH/action/check.sh"
      env:
        CHECKPOST_STEP_BINARY: ${{ steps.find.outputs.binary }}
        CHECKPOST_STEP_DIRECTORY: ${{ inputs.directory }}
        CHECKPOST_STEP_REPORTS: ${{ inputs.reports }}
        CHECKPOST_STEP_BASE: ${{ inputs.base }}
        CHECKPOST_STEP_BASELINE: ${{ inputs.baseline }}
        CHECKPOST_STEP_COMMENT: ${{ inputs.comment }}
        CHECKPOST_STEP_SERVER: ${{ inputs.server }}
        CHECKPOST_STEP_FAIL_ON_UPLOAD_ERROR: ${{ inputs.fail-on-upload-error }}
        CHECKPOST_STEP_SUITE: ${{ inputs.suite }}
        CHECKPOST_STEP_SARIF_FILE: ${{ inputs.sarif-file }}
        CHECKPOST_STEP_PROBE: ${{ inputs.probe }}
        CHECKPOST_MATRIX: ${{ inputs.matrix }}
        CHECKPOST_GITHUB_TOKEN: ${{ inputs.comment == 'true' && inputs.token || '' }}
