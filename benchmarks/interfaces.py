"""Measure the demo's latency, and layoutgen's fraction of the time of a GLIGEN render.

    python -m benchmarks.interfaces

The render uses random weights of Stable Diffusion 1's full size, which cost what real ones do.
"""

import time
from contextlib import nullcontext
from statistics import median
from types import SimpleNamespace

import torch
from diffusers import UNet2DConditionModel
from transformers import CLIPTextConfig, CLIPTextModel

from benchmarks.browser import expect_layout, launch_chromium, open_page, run_server, start_drag
from demo.services import Services
from layoutgen import LayoutPipeline
from layoutgen.generation.grounding import gligen

CAPTION = "a woman in a red hat riding a brown horse on the beach"
STEPS, GROUNDED_STEPS = 50, 15
TIMER_SCRIPT = """addEventListener('pointerup', () => window.released = performance.now(), true);
addEventListener('planned', () => requestAnimationFrame(() =>
    (window.times ??= []).push(performance.now() - window.released)))"""


def measure_demo_latency(pipe: LayoutPipeline) -> float:
    with run_server(Services(pipe, lambda: None)) as url, launch_chromium() as browser:
        page = open_page(browser, url)
        page.evaluate(TIMER_SCRIPT)
        for iteration in range(30):
            start_drag(page, "[data-key=hat]", 40 * (-1) ** iteration, 0)
            with expect_layout(page):
                page.mouse.up()
            page.wait_for_timeout(300)
        return float(median(page.evaluate("window.times")))


@torch.inference_mode()
def measure_render_times(pipe: LayoutPipeline) -> tuple[float, float]:
    """Return the seconds of planning and conditioning, and of 50 extrapolated UNet steps."""
    unet = UNet2DConditionModel(
        sample_size=64, cross_attention_dim=768, attention_type="gated"
    ).eval()
    encoder = CLIPTextModel(
        CLIPTextConfig(hidden_size=768, intermediate_size=3072, num_attention_heads=12)
    )

    def tokenizer(
        phrases: list[str], **_: object
    ) -> object:  # a token a word, as CLIP's gives here
        ids = torch.ones(len(phrases), 2 + max(len(p.split()) for p in phrases), dtype=torch.long)
        return SimpleNamespace(to=lambda _: {"input_ids": ids})

    host = SimpleNamespace(
        unet=unet, text_encoder=encoder, tokenizer=tokenizer, _execution_device="cpu"
    )
    start = time.perf_counter()
    inputs = gligen.encode_layouts(host, [pipe(CAPTION)])
    planning_seconds, unet_seconds = time.perf_counter() - start, 0.0
    grounding = gligen.apply_grounding(unet, inputs, uses_cfg=True)
    for count, context in ((GROUNDED_STEPS, grounding), (STEPS - GROUNDED_STEPS, nullcontext())):
        with context:
            start = time.perf_counter()
            unet(torch.randn(2, 4, 64, 64), 500, torch.randn(2, 77, 768))
            unet_seconds += count * (time.perf_counter() - start)
    return planning_seconds, unet_seconds


def main() -> None:
    pipe = LayoutPipeline.from_pretrained()
    print(
        f"demo, release to redrawn layout: median {measure_demo_latency(pipe):.0f} ms", flush=True
    )
    planning_seconds, unet_seconds = measure_render_times(pipe)
    print(
        f"planning and conditioning: {planning_seconds:.2f} s, "
        f"UNet: {unet_seconds:.0f} s ({planning_seconds / unet_seconds:.3%})"
    )


if __name__ == "__main__":
    main()
