"""Name the images of a data set, and buffer its layouts on disk for the writers."""

import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import IO

from layoutgen.errors import LayoutError
from layoutgen.layout import Layout, LayoutObject

type NamedLayout = tuple[str, Layout]  # the file name of its image, and the layout
type WrittenFiles = Iterator[tuple[Layout, list[Path]]]


class LayoutSpool:
    """Buffer layouts in a file, since class ids depend on the labels of all of them."""

    def __init__(self, layouts: Iterable[NamedLayout], file: IO[bytes]) -> None:
        self._file, self._count, self.labels = file, 0, set[str]()
        for name, layout in layouts:
            pickle.dump((name, layout), file)
            self._count += 1
            self.labels.update(item.label for item in layout)

    def __iter__(self) -> Iterator[NamedLayout]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._count))


@contextmanager
def spool_layouts(layouts: Iterable[NamedLayout]) -> Iterator[LayoutSpool]:
    with tempfile.TemporaryFile() as file:
        yield LayoutSpool(layouts, file)


def format_image_name(position: int) -> str:
    """Return the default file name of the image at `position`, counted from 1."""
    return f"{position:06}.png"


def get_stem(file_name: str) -> str:
    """Return the stem of a path that is separated by slashes or by backslashes."""
    return PureWindowsPath(file_name).stem


def ensure_unique_names(
    layouts: Iterable[NamedLayout], convert_name: Callable[[str], str] = str
) -> Iterator[NamedLayout]:
    """Yield each layout under its converted name, or raise `LayoutError` at a duplicate."""
    names = set()
    for file_name, layout in layouts:
        if (name := convert_name(file_name)) in names:
            raise LayoutError(
                f"two images are named {name}, so their labels would be confused: convert their "
                "files separately, or pass --renumber to `layoutgen convert`"
            )
        names.add(name)
        yield name, layout


def collect_labels(layouts: Iterable[Layout]) -> list[str]:
    return sorted({item.label for layout in layouts for item in layout})


def get_class_index(item: LayoutObject, classes: Sequence[str]) -> int:
    if item.label not in classes:
        raise LayoutError(f"the label {item.label!r} is not in `classes`")
    return classes.index(item.label)
