"""Rendering of reports. Nothing here decides a verdict."""
