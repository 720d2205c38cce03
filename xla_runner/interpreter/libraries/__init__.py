"""The libraries that compilers call: LAPACK, cuBLAS, cuDNN and the rest."""
