"""Turns a kernel's syntax into IR. One evaluator works out constants and types, and inlines calls, as it walks.

`docs/architecture.md` explains the design. Start reading at `kernels.py`.

Entry points   kernels, formulas (a spec's `grid` and `expects`), exploring (finding kernels in host code)
State          context, values, shapes (what annotations ask for), inference
Syntax         statements, loops, expressions, calls, names, patterns, members, indexing, typenames
Numbers        constants, conversions, arithmetic, comparisons, choices
Objects        slots, classes, aggregates, picks (run-time indices), coercion, merge, copying, memory, slices
Unions         unions, variants (variables that hold one), narrowing, chains (`a?.b`), presence (`a[i] ?? 0`)
Built-ins      builtins (the table), invocation (one call), forms/ (the handlers)
tsc's checks   conformance, annotated
After a walk   placement moves the variables of `windows` to memory; aliasing follows `marks` and compares `places`;
               field_order
"""
