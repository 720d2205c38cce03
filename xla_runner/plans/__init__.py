"""Execution plans: what a platform really runs."""
