name: archmatrix
description: Fail the job if a project's GPU packages will not run on your machines.
branding:
  icon: cpu
  color: green

inputs:
  files:
    description: Lock files, requirements files, wheels or specs, one on each line.
    required: true
  fleet:
    description: A file that names the machines. By default they are taken from pyproject.toml.
    default: ""
  base:
    description: >-
      A commit to compare with, such as a pull request's base. The job then runs `archmatrix diff`,
      and fails only if a card is lost. A file that the commit does not have is checked.
    default: ""
  audit:
    description: Set it to true to run `archmatrix audit` on built packages, in place of `check`.
    default: "false"
  options:
    description: More options for archmatrix, one on each line, such as --extra=gpu.
    default: ""

runs:
  using: composite
  steps:
    - name: Install archmatrix
      shell: bash
      run: |
        python=python3 scripts=bin
        if [ "$RUNNER_OS" = Windows ]; then python=python scripts=Scripts; fi
        if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
          # Ubuntu 22.04 has Python 3.10 on the path, and newer ones among the runner's tools.
          for python in "$RUNNER_TOOL_CACHE"/Python/3.1[1-9].*/*/bin/python3; do break; done
        fi
        "$python" -m venv "$RUNNER_TEMP/archmatrix"
        "$RUNNER_TEMP/archmatrix/$scripts/python" -m pip install --quiet \
          --constraint "$GITHUB_ACTION_PATH/constraints.txt" "$GITHUB_ACTION_PATH"

    - name: Restore the measurements
      id: restored
      uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ runner.temp }}/archmatrix-cache/reader-*
        key: archmatrix-${{ runner.os }}-${{ github.run_id }}-${{ github.job }}
        restore-keys: archmatrix-${{ runner.os }}-

    - name: Check
      shell: bash
      env:
        FILES: ${{ inputs.files }}
        AUDIT: ${{ inputs.audit }}
        BASE: ${{ inputs.base }}
        FLEET: ${{ inputs.fleet }}
        OPTIONS: ${{ inputs.options }}
      run: |
        # A loop, because the bash of macOS has no mapfile.
        words=()
        add() {
          while IFS=$' \t\r' read -r line; do [ -z "$line" ] || words+=("$line"); done <<<"$1"
        }
        add "${FLEET:+--fleet=$FLEET}"; add "$OPTIONS"; add --
        first_file=${#words[@]}
        add "$FILES"
        scripts=bin
        if [ "$RUNNER_OS" = Windows ]; then scripts=Scripts; fi
        export ARCHMATRIX_CACHE="$RUNNER_TEMP/archmatrix-cache" PYTHONUTF8=1
        summarize() {
          "$RUNNER_TEMP/archmatrix/$scripts/archmatrix" "$1" --markdown "${@:2}" |
            tee -a "$GITHUB_STEP_SUMMARY"
        }
        if [ "${AUDIT:-}" = true ]; then
          summarize audit "${words[@]}"
          exit
        fi
        if [ -z "$BASE" ] || [ "${#words[@]}" = "$first_file" ]; then
          summarize check "${words[@]}"
          exit
        fi

        if ! commit=$(git rev-parse --quiet --verify --end-of-options "$BASE^{commit}"); then
          git fetch --quiet --depth=1 origin -- "$BASE"
          commit=FETCH_HEAD
        fi
        base=$(mktemp -d "$RUNNER_TEMP/base.XXXX")
        git worktree add --quiet --detach "$base" "$commit"
        status=0
        for file in "${words[@]:first_file}"; do
          if [ -e "$base/$file" ]; then
            summarize diff "${words[@]:0:first_file}" "$base/$file" "$file" || status=$?
          else
            summarize check "${words[@]:0:first_file}" "$file" || status=$?
          fi
        done
        git worktree remove --force "$base"
        exit "$status"

    - name: Keep the measurements, also when the check fails
      if: ${{ !cancelled() }}
      uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ runner.temp }}/archmatrix-cache/reader-*
        key: ${{ steps.restored.outputs.cache-primary-key }}
