"""Define a Modular Diffusers block that plans a layout for the prompt."""

from typing import Any

from diffusers.modular_pipelines import InputParam, ModularPipelineBlocks, OutputParam

from layoutgen import Layout
from layoutgen.exports import to_flux, to_flux_prompt
from layoutgen.formats.flux import FLUX_STEP
from layoutgen.formats.units import round_to_multiple
from layoutgen.pipeline import get_default_pipeline


class LayoutBlock(ModularPipelineBlocks):
    @property
    def description(self) -> str:
        return "Plans boxes for the prompt. Put it before FLUX.3's blocks, which read `boxes`."

    @property
    def inputs(self) -> list[InputParam]:
        """List the inputs. Later blocks receive the updated `prompt`, `width` and `height`."""
        optional = map(InputParam, ("width", "height", "layout_seed", "pinned", "boxes_in_prompt"))
        return [InputParam("prompt", type_hint=str, required=True), *optional]

    @property
    def intermediate_outputs(self) -> list[OutputParam]:
        list_names = ("boxes", "gligen_phrases", "gligen_boxes")
        return [
            OutputParam("layout", type_hint=Layout),
            *(OutputParam(name, type_hint=list) for name in list_names),
        ]

    def __call__(self, components: Any, state: Any) -> tuple[Any, Any]:
        block = self.get_block_state(state)
        layout = get_default_pipeline()(
            block.prompt, block.width, block.height, block.layout_seed, block.pinned
        )
        flux, gligen = to_flux(layout), layout.to_gligen()
        if block.width or block.height:
            block.width, block.height = (
                round_to_multiple(s, FLUX_STEP) for s in (layout.width, layout.height)
            )
        else:
            block.width, block.height = flux["width"], flux["height"]
        block.prompt = to_flux_prompt(layout) if block.boxes_in_prompt else layout.prompt
        block.layout, block.boxes = layout, flux["boxes"]
        block.gligen_phrases, block.gligen_boxes = gligen["gligen_phrases"], gligen["gligen_boxes"]
        self.set_block_state(state, block)
        return components, state
