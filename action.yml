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
  options:
    description: More options for `archmatrix check`, one on each line, such as --extra=gpu.
    default: ""

runs:
  using: composite
  steps:
    - name: Install archmatrix
      shell: bash
      run: |
        python3 -m venv "$RUNNER_TEMP/archmatrix"
        "$RUNNER_TEMP/archmatrix/bin/python" -m pip install --quiet \
          --constraint "$GITHUB_ACTION_PATH/constraints.txt" "${GITHUB_ACTION_PATH}[uv]"

    - name: Keep the measurements between runs
      uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ runner.temp }}/archmatrix-cache/reader-*
        key: archmatrix-${{ hashFiles(inputs.files) }}
        restore-keys: archmatrix-

    - name: Check
      shell: bash
      env:
        FILES: ${{ inputs.files }}
        FLEET: ${{ inputs.fleet }}
        OPTIONS: ${{ inputs.options }}
      run: |
        lines() { sed -e 's/^[[:space:]]*//' -e 's/[[:space:]]*$//' -e '/^$/d' <<<"$1"; }
        mapfile -t files < <(lines "$FILES")
        mapfile -t options < <(lines "$OPTIONS")
        export ARCHMATRIX_CACHE="$RUNNER_TEMP/archmatrix-cache"
        "$RUNNER_TEMP/archmatrix/bin/archmatrix" check --markdown ${FLEET:+"--fleet=$FLEET"} \
          "${options[@]}" -- "${files[@]}" | tee -a "$GITHUB_STEP_SUMMARY"
