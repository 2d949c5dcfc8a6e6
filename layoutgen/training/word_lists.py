"""Read the model-labelled word lists in this package."""

import re
from pathlib import Path


def read_sections(file_name: str) -> dict[str, list[str]]:
    """Map each `[heading]` to the words under it. An underscore stands for a space."""
    sections = re.findall(
        r"^\[([\w ]+)\]\n([^[]*)", Path(__file__).with_name(file_name).read_text(), re.M
    )
    return {
        heading: [word.replace("_", " ") for word in text.split()] for heading, text in sections
    }
