# Offers a patch for a branch whose tests fail. It can read the repository, and pushes nothing.
#
# Copy this file to .github/workflows/, and repair.sh and report.schema.json to ci/. Set the secret ANTHROPIC_API_KEY,
# and the variable SPRAG_GIT_URL to the repository that you install Sprag from.
name: Repair

# The branch's code runs beside the key, so only people who can write to the repository may start this.
on: workflow_dispatch

permissions:
  contents: read

jobs:
  repair:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Install Sprag
        env:
          SPRAG_GIT_URL: ${{ vars.SPRAG_GIT_URL }}
        run: cargo install --locked --git "$SPRAG_GIT_URL" sprag
      - name: Repair
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: ci/repair.sh "cargo test" "$RUNNER_TEMP/repair"
      - uses: actions/upload-artifact@v7
        with:
          name: repair
          path: ${{ runner.temp }}/repair
