"""Reading StableHLO, CHLO and VHLO into our own module."""
