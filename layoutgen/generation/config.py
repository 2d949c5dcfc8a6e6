"""Define `GenerationConfig`, the sampling settings."""

from dataclasses import dataclass

from layoutgen.errors import LayoutError
from layoutgen.limits import validate_int

MAX_STEPS, MAX_GUIDANCE = 1000, 100


@dataclass(frozen=True)
class GenerationConfig:
    """Hold the sampling settings. None selects the model's default."""

    steps: int | None = None
    guidance: float | None = None
    grounding: float | None = None  # the fraction of steps that are conditioned on the boxes
    negative_prompt: str = ""

    def __post_init__(self) -> None:
        if self.steps is not None:
            validate_int(self.steps, "steps", 1, MAX_STEPS)
        for name, maximum in (("guidance", MAX_GUIDANCE), ("grounding", 1)):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int | float) and 0 <= value <= maximum):
                raise LayoutError(f"{name} must be a number from 0 to {maximum}, got {value!r}")
        if not isinstance(self.negative_prompt, str):
            raise LayoutError(f"negative_prompt must be a str, got {self.negative_prompt!r}")

    def apply_defaults(
        self, steps: int, guidance: float, grounding: float
    ) -> tuple[int, float, float]:
        """Return `(steps, guidance, grounding)`, with the arguments in place of None."""
        return (
            self.steps or steps,
            guidance if self.guidance is None else self.guidance,
            grounding if self.grounding is None else self.grounding,
        )
