"""Tables in the format that NONMEM, Monolix and nlmixr2 share."""

from .reading import read_nonmem

__all__ = ["read_nonmem"]
