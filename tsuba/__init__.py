"""Tsuba: GPU kernels written in TypeScript."""
