"""Write YOLO label files and their `data.yaml`."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from layoutgen.errors import LayoutError
from layoutgen.formats.dataset import (
    NamedLayout,
    WrittenFiles,
    ensure_unique_names,
    get_class_index,
    get_stem,
    spool_layouts,
)
from layoutgen.layout import Layout
from layoutgen.runtime.storage import check_overwrite, write_atomically

CONFIG_HEADER = "train: images\nval: images\nnc: "


def to_yolo(layout: Layout, classes: Sequence[str]) -> str:
    """Return one image's label file. Crowds are omitted, as in YOLO's own version of COCO."""
    lines = []
    for item in layout:
        if item.count == 1:
            x0, y0, x1, y1 = item.box
            values = (f"{value:.6f}" for value in ((x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0))
            lines.append(f"{get_class_index(item, classes)} {' '.join(values)}\n")
    return "".join(lines)


def to_yolo_config(classes: Sequence[str]) -> str:
    """Return the `data.yaml` that belongs beside the directories `images` and `labels`."""
    names = json.dumps(list(classes), ensure_ascii=False)  # a JSON list is valid YAML
    return f"{CONFIG_HEADER}{len(classes)}\nnames: {names}\n"


def write_yolo(
    layouts: Iterable[NamedLayout], directory: Path, classes: Sequence[str] | None, overwrite: bool
) -> WrittenFiles:
    """Write `data.yaml` and `labels/NAME.txt`. With `overwrite`, delete an earlier run's labels."""
    config_path, label_directory = directory / "data.yaml", directory / "labels"
    check_overwrite(config_path, overwrite)
    with spool_layouts(ensure_unique_names(layouts, get_stem)) as spool:
        paths = [label_directory / f"{stem}.txt" for stem, _ in spool]
        if not paths:
            return
        for path in paths:
            check_overwrite(path, overwrite)
        stale_paths = sorted(set(label_directory.glob("*.txt")) - set(paths))
        if stale_paths and not _is_generated_config(config_path):
            raise LayoutError(
                f"{label_directory} holds labels of another data set, such as "
                f"{stale_paths[0].name}, whose class ids would be invalid: choose another --out"
            )
        for path in stale_paths:
            path.unlink()
        classes = classes or sorted(spool.labels)
        _write_text(config_path, to_yolo_config(classes))
        for path, (_, layout) in zip(paths, spool, strict=True):
            _write_text(path, to_yolo(layout, classes))
            yield layout, [path]


def _is_generated_config(path: Path) -> bool:
    return path.is_file() and path.read_text("utf-8", "replace").startswith(CONFIG_HEADER)


def _write_text(path: Path, text: str) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, "utf-8", "backslashreplace")
