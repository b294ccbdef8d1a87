"""Derivatives, by forward differentiation of the IR.

The elaborator inlines the function into a `Differentiated` block. Once the kernel is whole, `forward` rewrites that
block so that each float carries its tangent, by the `rules`. Both write their code through `terms`.
"""

from tsuba.check.derivatives.forward import Differentiated, differentiate

__all__ = ["Differentiated", "differentiate"]
