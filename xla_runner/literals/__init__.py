"""Element types, shapes, and the files that hold values."""
