"""Syntax to checked IR."""

from tsuba.check.package import check_package, layout_of_type

__all__ = ["check_package", "layout_of_type"]
