# Written by `nox -s generate`.
name: Set up dokimi
description: Puts `dokimi` and `nox` on the path, at this action's own commit, and sets CI=true.

inputs:
  cache:
    description: Cache the packages. Leave it off in a job that has keys or can write.
    default: "false"

outputs:
  noxfile:
    description: dokimi's own noxfile, which is also in DOKIMI_NOXFILE.
    value: ${{ steps.setup.outputs.noxfile }}
  out-dir:
    description: The folder that the root action uses as --out-dir.
    value: ${{ steps.setup.outputs.out-dir }}

runs:
  using: composite
  steps:
    - name: Install uv
      uses: astral-sh/setup-uv@20cfd1bf945f4377ade1205e4dbc17946fc9a30d # v10.0.1
      with:
        version: "0.14.0"
        working-directory: ${{ github.action_path }}/../..
        enable-cache: ${{ inputs.cache }}
        cache-dependency-glob: sessions/requirements.lock
        tool-dir: ${{ runner.temp }}/dokimi/tools
        tool-bin-dir: ${{ runner.temp }}/dokimi/bin
        add-problem-matchers: false
    - name: Install nox
      run: uv tool install --quiet --python ">=3.11" --constraints requirements.lock nox
      shell: bash
      working-directory: ${{ github.action_path }}/../../sessions
    - name: Install dokimi
      id: setup
      run: nox -s setup
      shell: bash
      working-directory: ${{ github.action_path }}/../../sessions
