"""The compiler's side of the npm package's plugin, which asks for one module at a time.

Each module carries the kernels that it makes, and those of Tsuba's library that it names. So a bundle holds only what
it imports, and an edit compiles only the modules that it can affect.
"""
