"""List the words that ask for a shot, and the subject sizes that they give generated examples."""

from random import Random

from layoutgen.scene import ShotType

# The shot, and the range of the subject's longer side as a fraction of the canvas.
FRAMINGS = {
    "close-up": (ShotType.CLOSE, 0.85, 0.98),
    "full shot": (ShotType.FULL, 0.68, 0.85),
    "wide shot": (ShotType.WIDE, 0.3, 0.48),
    "long shot": (ShotType.WIDE, 0.25, 0.45),
    "very wide shot": (ShotType.WIDE, 0.12, 0.24),
    "extreme wide shot": (ShotType.WIDE, 0.08, 0.18),
    "extreme long shot": (ShotType.WIDE, 0.08, 0.18),
    "aerial view": (ShotType.AERIAL, 0.14, 0.32),
    "drone shot": (ShotType.AERIAL, 0.12, 0.3),
}
FRAMING_WORDS = frozenset(
    "close closeup up shot wide aerial view drone macro portrait panorama overhead angle".split()
)


def add_framing(subject: str, rng: Random) -> tuple[str, ShotType, float]:
    """Return a caption for `subject`, its shot, and the subject's longer side."""
    words = rng.choice(list(FRAMINGS))
    shot, minimum, maximum = FRAMINGS[words]
    forms = f"{subject}, {words}", f"{words} of {subject}", f"{words}, {subject}"
    return rng.choice(forms), shot, rng.uniform(minimum, maximum)
