"""The error model: what each op may do to its result, and samples that do it."""
