"""The process that holds jaxlib, and its client."""
