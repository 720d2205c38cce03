name: ci
on: [push, pull_request]
permissions:
  contents: read
jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      # The last one listed becomes python3. The script finds the other by its name.
      - uses: actions/setup-python@v5
        with:
          python-version: |
            3.13
            3.11
      - run: .ci/run
