"""Input whose size is counted in lines."""


def lines(count: int, filler: str = "x") -> str:
    """Its first and last lines show which end was cut."""
    return "\n".join(["START", *[filler] * (count - 2), "END"])
