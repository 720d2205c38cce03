# The tools are those of `make setup`, so they agree with CI.
repos:
  - repo: local
    hooks:
      - id: format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types: [python]
      - id: lint
        name: make lint
        entry: make lint
        language: system
        types: [python]
        pass_filenames: false
