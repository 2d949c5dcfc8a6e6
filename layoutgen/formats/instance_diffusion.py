"""Write InstanceDiffusion's input JSON."""

from layoutgen.formats.units import Fields, to_xywh
from layoutgen.layout import Layout


def to_instance_diffusion(layout: Layout) -> Fields:
    annotations = [
        {
            "bbox": to_xywh(item.box, *layout.size),
            "mask": [],
            "category_name": "",
            "caption": item.description,
        }
        for item in layout
    ]
    size = {"width": layout.width, "height": layout.height}
    return {"caption": layout.prompt, **size, "annos": annotations}
