"""Draws ratios of times as an SVG bar chart."""

from html import escape

BAR_STEP, BAR_WIDTH = 34, 24
LEFT, TOP, PLOT_HEIGHT, BOTTOM = 16, 48, 180, 28
FASTER, SLOWER, INK = "#5b2a86", "#c8553d", "#333"


def _text(x: float, y: float, words: str, anchor: str = "middle", size: int = 11) -> str:
    return (f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" font-size="{size}"'
            f' fill="{INK}">{escape(words)}</text>')


def draw_ratios(title: str, ratios: dict[str, float]) -> str:
    """A dashed line marks 1, the peer's time."""
    width = max(2 * LEFT + BAR_STEP * len(ratios), 560)
    floor = TOP + PLOT_HEIGHT
    unit = PLOT_HEIGHT / max(1, *ratios.values())
    parts = ['<rect width="100%" height="100%" fill="white"/>', _text(LEFT, 22, title, "start", 14)]
    for position, (label, ratio) in enumerate(ratios.items()):
        middle, top = LEFT + BAR_STEP * (position + 0.5), floor - ratio * unit
        parts += [f'<rect x="{middle - BAR_WIDTH / 2:.0f}" y="{top:.1f}" width="{BAR_WIDTH}"'
                  f' height="{ratio * unit:.1f}" fill="{FASTER if ratio <= 1 else SLOWER}"/>',
                  _text(middle, top - 4, f"{ratio:.2f}"), _text(middle, floor + 16, label)]
    parts += [f'<path d="M{LEFT} {floor - unit:.1f}H{width - LEFT}" stroke="{INK}"'
              ' stroke-dasharray="4"/>', _text(width - LEFT, floor - unit - 4, "level", "end")]
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}"'
                      f' height="{floor + BOTTOM}" font-family="sans-serif">', *parts, "</svg>\n"])
