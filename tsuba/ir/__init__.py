"""The typed IR, its verifier and printer, and constant folding."""
