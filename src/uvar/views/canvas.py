"""What all pictures share: a figure that needs no pyplot, and text that is shown as typed."""

import io
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter

INK = "#1b1f24"
COLOURS = ("#2b7bba", "#e8590c", "#2f9e44", "#9c36b5", "#c2185b", "#0c8599", "#b08900", "#6c757d")


class Picture(Figure):
    """A notebook shows a plain Figure only once pyplot has been set up."""

    def _repr_png_(self) -> bytes:
        self.savefig(file := io.BytesIO(), format="png")
        return file.getvalue()


class Ticks(ScalarFormatter):
    """Matplotlib rounds an axis's offset to ten digits, which misplaces a small set that is far away."""

    def format_data(self, value: float) -> str:
        return self.fix_minus(f"{value:.15g}")


def literal(value: Any) -> str:
    """Text that Matplotlib will not read as mathematics, nor hide from a legend."""
    text = str(value).replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" * text.startswith("_") + text
