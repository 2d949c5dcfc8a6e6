"""Find the photos in a directory, and read their caption files."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from stat import S_ISDIR, S_ISREG

from layoutgen.errors import LayoutError
from layoutgen.files.captions import read_captions

SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".avif", ".bmp", ".gif", ".tif", ".tiff"}
SUFFIXES |= {".heic", ".heif", ".hif"}
ErrorHandler = Callable[[OSError], object]


def find_photos(paths: Iterable[Path], on_error: ErrorHandler | None = None) -> list[Path]:
    """Expand each directory in `paths` to its photos at any depth, except hidden ones.

    An `OSError` is passed to `on_error` if that is given, and is raised otherwise.
    """
    return [
        photo
        for path in paths
        for photo in (sorted(_walk_photos(path, on_error)) if path.is_dir() else [path])
    ]


def describe_read_error(error: OSError) -> str:
    return f"cannot read {error.filename}: {error.strerror}"


def _walk_photos(root: Path, on_error: ErrorHandler | None) -> Iterator[Path]:
    """Visit each directory once and symlinks last, so that cycles end and real paths are used."""
    queue, visited = deque([root]), set()
    while queue:
        path = queue.popleft()
        try:
            mode = path.stat().st_mode
            if S_ISREG(mode) and path.suffix.lower() in SUFFIXES:
                yield path
            elif S_ISDIR(mode) and (resolved_path := path.resolve()) not in visited:
                visited.add(resolved_path)
                for entry in sorted(path.iterdir()):
                    if not entry.name.startswith("."):
                        (queue.append if entry.is_symlink() else queue.appendleft)(entry)
        except OSError as error:
            if on_error is None:
                raise
            on_error(error)


def read_photo_captions(photos: Iterable[Path], roots: Iterable[Path]) -> dict[Path, str]:
    """Read `photo.txt`, or a root's `metadata.csv` or `metadata.jsonl` with `file_name`."""
    captions = {}
    for metadata_path in (path for root in roots for path in sorted(root.glob("metadata.*"))):
        for row in read_captions(metadata_path):
            if row.error or not (name := (row.fields or {}).get("file_name")):
                raise LayoutError(
                    f"{metadata_path}, line {row.line}: {row.error or 'has no file_name'}"
                )
            captions[metadata_path.parent / name] = row.caption
    for photo in photos:
        if (caption_path := photo.with_suffix(".txt")).is_file():
            captions[photo] = " ".join(row.caption for row in read_captions(caption_path))
    return captions
