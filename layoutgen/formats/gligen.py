"""Write the keyword arguments of diffusers' GLIGEN pipeline."""

from layoutgen.formats.units import Fields, compute_latent_size, truncate_phrase
from layoutgen.layout import Layout


def to_gligen(layout: Layout) -> Fields:
    width, height = compute_latent_size(layout)
    arguments: Fields = {
        "prompt": layout.prompt,
        "gligen_phrases": [truncate_phrase(item) for item in layout],
        "gligen_boxes": [list(item.box) for item in layout],
        "width": width,
        "height": height,
    }
    if layout.negative:
        arguments["negative_prompt"] = ", ".join(layout.negative)
    if not layout.objects:  # the pipeline rejects an empty list, so it gets a box and no grounding
        arguments |= {"gligen_phrases": [""], "gligen_boxes": [[0.0, 0.0, 1.0, 1.0]]}
        arguments["gligen_scheduled_sampling_beta"] = 0.0
    return arguments
