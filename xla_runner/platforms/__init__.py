"""The back ends that run a module. Any of them can be either side of a check."""
