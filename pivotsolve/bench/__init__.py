"""Internal: timing pivotsolve beside its peers, for the tuner, the command line and benchmarks/."""
