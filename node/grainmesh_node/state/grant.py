"""What a write's token allows, as far as only apply can tell whether the write stays within it."""

import msgspec


class Grant(msgspec.Struct, array_like=True, frozen=True, gc=False):
    token: str  # its id
    catalog_version: int  # by which it was let in
    principal: str
    erases: bool
    imports: bool
    max_grains: int  # in the namespace; 0 is no limit
    max_stored_bytes: int
