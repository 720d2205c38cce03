"""The commands: parse flags, call the library, render, set the exit status."""
