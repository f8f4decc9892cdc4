name: Musher
description: Run a prompt or a workflow with Musher, a coding agent. An earlier step installs Musher.

inputs:
  prompt:
    description: The task, which the model gets as it is. Give this or `workflow`.
  workflow:
    description: A workflow's file, or the name of a saved or built-in one.
  args:
    description: The workflow's `args`, as JSON.
  agent:
    description: The agent that gets the prompt.
  model:
    description: The model, as PROVIDER/MODEL, or its alias.
  mode:
    description: How much agents may do. One of read-only, ask, auto and yolo.
  max-cost:
    description: The limit on the cost of all agents together, in US dollars.
  timeout:
    description: The limit on the working time, such as 20m.
  settings:
    description: Config keys, one KEY=VALUE on each line.
  working-directory:
    description: The directory to work in.
  binary:
    description: The path of Musher, if it is not `musher` on PATH.

outputs:
  output:
    description: The answer, or what the workflow returned as JSON.
    value: ${{ steps.musher.outputs.output }}
  status:
    description: How the run ended, such as `completed` or `failed`.
    value: ${{ steps.musher.outputs.status }}
  session-id:
    description: The session's id.
    value: ${{ steps.musher.outputs.session-id }}
  result-file:
    description: The path of a file with the object that `musher run --json` prints.
    value: ${{ steps.musher.outputs.result-file }}

runs:
  using: composite
  steps:
    - id: musher
      shell: bash
      # An expression in `run` would become part of the script, so inputs go in a variable.
      env:
        ACTION_INPUTS: ${{ toJSON(inputs) }}
      run: exec python3 -I "$GITHUB_ACTION_PATH/integrations/github/action.py"
