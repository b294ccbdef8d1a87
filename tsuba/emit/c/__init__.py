"""The printer that CUDA C and C++ share."""
