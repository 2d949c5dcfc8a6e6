"""Write an SVG document with the boxes in one group and editable text in another."""

import re
from xml.etree.ElementTree import Element, SubElement, tostring

from layoutgen.drawing import INK_COLOR, assign_colors, typeset_text
from layoutgen.layout import Layout, LayoutObject
from layoutgen.typography import FONT_FAMILY

# Characters that XML 1.0 cannot represent, even as escapes.
INVALID_CHARACTERS = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
TEXT_ANCHORS = {"left": "start", "right": "end"}
ROUNDED_ROLES = ("button", "speech")


def to_svg(layout: Layout) -> str:
    """Serialize to one line, in pixels of the canvas."""
    root = Element("svg", xmlns="http://www.w3.org/2000/svg")
    root.attrib |= _format_lengths(width=layout.width, height=layout.height)
    root.set("viewBox", f"0 0 {layout.width} {layout.height}")
    SubElement(root, "desc").text = layout.prompt
    box_group = SubElement(root, "g", {"id": "boxes", "fill-opacity": "0.15"})
    text_style = {"fill": INK_COLOR, "font-family": f"{FONT_FAMILY}, sans-serif"}
    text_group = SubElement(root, "g", {"id": "text", **text_style})
    colors = assign_colors(sorted(item.label for item in layout))
    for number, item in enumerate(layout, 1):
        x0, y0, x1, y1 = (edge * side for edge, side in zip(item.box, layout.size * 2, strict=True))
        geometry = _format_lengths(x=x0, y=y0, width=x1 - x0, height=y1 - y0)
        if item.role in ROUNDED_ROLES:
            geometry |= _format_lengths(rx=min(x1 - x0, y1 - y0) / 4)
        rectangle = _add_element(box_group, "rect", item, number)
        rectangle.attrib |= geometry | dict.fromkeys(("fill", "stroke"), colors[item.label])
        SubElement(rectangle, "title").text = item.description
        if item.text.strip():
            font_size, lines = typeset_text(item, (x0, y0, x1, y1))
            text = _add_element(text_group, "text", item, number)
            text.set("text-anchor", TEXT_ANCHORS.get(item.align, "middle"))
            text.set("font-size", _format_lengths(size=font_size)["size"])
            for line in lines:
                SubElement(text, "tspan", _format_lengths(x=line.x, y=line.y)).text = line.text
    document = INVALID_CHARACTERS.sub("\ufffd", tostring(root, "unicode"))
    return re.sub("[\n\r\x85\u2028\u2029]", lambda match: f"&#{ord(match[0])};", document)


def _add_element(parent: Element, tag: str, item: LayoutObject, number: int) -> Element:
    """Add an element whose `id`, which editors show as its name, has the role or the label."""
    name = re.sub("[^a-z0-9]+", "-", f"{tag} {number} {item.role or item.label}".lower())
    return SubElement(parent, tag, {"id": name} | ({"class": item.role} if item.role else {}))


def _format_lengths(**lengths: float) -> dict[str, str]:
    return {name: f"{round(length, 2):g}" for name, length in lengths.items()}
