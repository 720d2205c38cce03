"""Mock models from a signature, and LLVM's interactive protocol."""
