"""How calls of intrinsics and of JavaScript's own functions are checked, in files by family."""
