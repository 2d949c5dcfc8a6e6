"""List common object names, and the prompts with which vision models encode a name."""

from pathlib import Path

_TEXT = Path(__file__).with_suffix(".txt").read_text(encoding="utf-8")
COMMON_OBJECTS = tuple(" ".join(_TEXT.split()).split(", "))  # COCO's 80 classes and 10 more
DETECTION_TEMPLATES = ("a photo of a {}", "a {}", "a photo of the small {}")
RETRIEVAL_TEMPLATE = "a photo of {}"
