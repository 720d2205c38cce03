"""Inputs, comparison, arbitration and the iteration loop."""
