"""Checking a module of any size, piece by piece."""
