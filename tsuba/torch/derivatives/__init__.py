"""The backward passes of the library's plain forms, written with those forms. Each file here has a family's."""

from importlib import import_module
from pkgutil import iter_modules

from tsuba.torch.derivatives.kinds import Entries

DERIVATIVES: Entries = {
    name: entry
    for family in iter_modules(__path__)
    if family.name != "kinds"
    for name, entry in import_module(f"{__name__}.{family.name}").DERIVATIVES.items()
}
