"""Syntax to IR: one evaluator over compile-time and run-time values does constants, types and inlining."""
