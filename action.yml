name: Sprag task
description: Runs a coding task. A re-run of the job goes on where the last attempt stopped, and repeats no command.

inputs:
  prompt:
    description: The task.
    required: true
  verify:
    description: A command that must pass for the task to be done.
  model:
    description: PROVIDER/MODEL. By default, the one that the settings or the key choose.
  flags:
    description: More flags of `sprag task add`, one on each line, such as --max-cost=5.
  id:
    description: Tells this task from the others of the job. By default the prompt does, so set it if the prompt varies between attempts.
  timeout-seconds:
    description: How long one attempt lets the task work. Keep it below the job's own limit.
    default: "3000"
  working-directory:
    description: The folder of the repository that the task works in.
    default: .

outputs:
  state:
    description: done, failed, cancelled or waiting; or running, queued or paused if the attempt stopped first.
    value: ${{ steps.pack.outputs.state }}
  commit:
    description: The result's commit, once the task is done.
    value: ${{ steps.pack.outputs.commit }}
  result:
    description: The path of a file with what `sprag task show --format json` prints.
    value: ${{ steps.pack.outputs.result }}

# Inputs reach the scripts only as variables. With `exec`, the runner's signals reach them too.
runs:
  using: composite
  steps:
    - name: Install Sprag
      shell: bash
      env:
        ACTION_REPOSITORY: ${{ github.action_repository }}
        ACTION_REF: ${{ github.action_ref }}
      run: exec "$GITHUB_ACTION_PATH/action/install.sh"
    - name: Name the task
      id: name
      shell: bash
      env:
        TASK_IDENTITY: ${{ inputs.id || inputs.prompt }}
        TASK_MATRIX: ${{ toJSON(matrix) }}
      run: exec "$GITHUB_ACTION_PATH/action/task.sh" name
    # A cache, since "Re-run all jobs" cannot read the artifacts of earlier attempts.
    - name: Restore the last attempt
      if: github.run_attempt != '1'
      uses: actions/cache/restore@v5
      with:
        path: ${{ steps.name.outputs.folder }}/saved
        key: ${{ steps.name.outputs.key }}-${{ github.run_attempt }}
        restore-keys: ${{ steps.name.outputs.key }}-
    - name: Run the task
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        TASK_FOLDER: ${{ steps.name.outputs.folder }}
        TASK_PROMPT: ${{ inputs.prompt }}
        TASK_VERIFY: ${{ inputs.verify }}
        TASK_MODEL: ${{ inputs.model }}
        TASK_FLAGS: ${{ inputs.flags }}
        TASK_SECONDS: ${{ inputs.timeout-seconds }}
      run: exec "$GITHUB_ACTION_PATH/action/task.sh" run
    - name: Pack the task
      id: pack
      if: always() && steps.name.outputs.folder
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        TASK_FOLDER: ${{ steps.name.outputs.folder }}
      run: exec "$GITHUB_ACTION_PATH/action/task.sh" pack
    - name: Save this attempt
      if: always() && steps.pack.outputs.packed
      uses: actions/cache/save@v5
      with:
        path: ${{ steps.name.outputs.folder }}/saved
        key: ${{ steps.name.outputs.key }}-${{ github.run_attempt }}
