"""The numpy reference. It never uses jaxlib."""
