"""Message classes that `make proto` generates from the schemas in proto/."""
