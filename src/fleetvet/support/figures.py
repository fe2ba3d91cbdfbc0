"""How a measured value is written, in a finding, its plot and a table alike."""


def figure(value: float, digits: int = 4) -> str:
    """With that many significant digits, but 12,346 and not 1.235e+04."""
    text = f"{value:,.{digits}g}"
    return f"{value:,.0f}" if "e+" in text and abs(value) < 1e12 else text
