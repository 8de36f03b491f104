name: orca
description: Replay or audit recorded runs of an AI coding agent, with no API key.

inputs:
  command:
    description: "`replay` or `audit`."
    default: replay
  runs:
    description: Bundles, or folders of bundles, one on each line.
    required: true
  args:
    description: More arguments, one on each line, such as `--setup=npm ci`. No shell reads them.
    default: ""
  fail-on:
    description: The least severity that fails an audit (high, medium or low).
    default: high
  python:
    description: The Python, 3.11 or later, that orca is installed with.
    default: python3

outputs:
  report:
    description: The path of the report, which is JUnit XML for a replay and SARIF for an audit.
    value: ${{ steps.check.outputs.report }}

runs:
  using: composite
  steps:
    # From the action's own commit, and with -I, so that no file of the checkout is imported.
    - name: Install orca
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
      run: |
        venv="$RUNNER_TEMP/orca"
        if [ ! -x "$venv/bin/orca" ]; then
          "$PYTHON" -I -m venv "$venv"
          "$venv/bin/pip" install --quiet --constraint "$GITHUB_ACTION_PATH/requirements-dev.txt" "$GITHUB_ACTION_PATH"
        fi

    - name: Check the runs
      id: check
      shell: bash
      env:
        COMMAND: ${{ inputs.command }}
        RUNS: ${{ inputs.runs }}
        ARGS: ${{ inputs.args }}
        FAIL_ON: ${{ inputs.fail-on }}
      run: |
        lines() { sed -E 's/^[[:space:]]+|[[:space:]]+$//g; /^$/d' <<<"$1"; }
        mapfile -t runs < <(lines "$RUNS")
        mapfile -t args < <(lines "$ARGS")
        [ "${#runs[@]}" -gt 0 ] || { echo "::error::the input 'runs' names no bundle"; exit 2; }
        report=$(mktemp -d "$RUNNER_TEMP/orca-report.XXXXXX")
        case $COMMAND in
          replay) report+=/replay.xml ;;
          audit) report+=/audit.sarif args+=("--fail-on=$FAIL_ON") ;;
          *) echo "::error::the input 'command' must be replay or audit"; exit 2 ;;
        esac
        echo "report=$report" >>"$GITHUB_OUTPUT"

        # orca prints text from the runs, which the runner must not take for its own commands.
        read -r token </proc/sys/kernel/random/uuid
        echo "::stop-commands::$token"
        trap 'echo "::$token::"' EXIT
        "$RUNNER_TEMP/orca/bin/orca" "$COMMAND" "${runs[@]}" "${args[@]}" --report "$report" 2>&1
