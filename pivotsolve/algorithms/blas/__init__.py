"""The routines around the panel, under their BLAS and LAPACK names."""
