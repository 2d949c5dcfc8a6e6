"""Synchronize an index with photos that are moved, renamed, copied, changed or deleted."""

import hashlib
import os
import sqlite3
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from layoutgen.photos.retrieval.database import (
    from_key,
    get_setting,
    set_setting,
    to_key,
    write_transaction,
)

CONTENT_COLUMNS = "vector, hubness, concepts, weights, layout, code"  # independent of the path


class FileFingerprint(NamedTuple):
    stamp: str  # size and modification time, a cheap check for changes
    digest: bytes | None = None


class IndexChanges(NamedTuple):
    new_photos: dict[Path, FileFingerprint]  # still to be encoded
    moved: int
    removed: int
    missing: int


class PathResolver:
    """Resolve stored absolute paths, whose files may have moved together with the index."""

    def __init__(self, connection: sqlite3.Connection, directory: Path) -> None:
        self.current_directory = directory.resolve()
        self.stored_directory = Path(get_setting(connection, "home") or self.current_directory)
        self.model = get_setting(connection, "model")
        if self.model and Path(self.model).is_absolute() and not Path(self.model).is_dir():
            relocated = self._relocate_path(Path(self.model))
            self.model = str(relocated) if relocated.is_dir() else self.model

    def resolve_photo(self, key: bytes, stamp: str) -> Path:
        path = from_key(key)
        with suppress(OSError):  # the size distinguishes another file of the same name
            if (relocated := self._relocate_path(path)) != path and _parse_size(
                read_stamp(relocated)
            ) == _parse_size(stamp):
                return relocated
        return path

    def _relocate_path(self, path: Path) -> Path:
        if (
            self.current_directory == self.stored_directory
            or path.anchor != self.stored_directory.anchor
        ):  # on another drive
            return path
        return Path(
            os.path.normpath(self.current_directory / os.path.relpath(path, self.stored_directory))
        )


def update_index_location(connection: sqlite3.Connection, directory: Path) -> None:
    """Record `directory` as the index's location, and rewrite the paths that moved with it."""
    with write_transaction(connection):
        resolver = PathResolver(connection, directory)
        if resolver.current_directory != resolver.stored_directory:
            rows = connection.execute("SELECT path, stamp FROM photos").fetchall()
            updates = [(to_key(resolver.resolve_photo(key, stamp)), key) for key, stamp in rows]
            connection.executemany("UPDATE OR REPLACE photos SET path = ? WHERE path = ?", updates)
        if resolver.model:
            set_setting(connection, "model", resolver.model)
        set_setting(connection, "home", resolver.current_directory)


def read_stamp(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns}"


def compute_fingerprint(path: Path, stored: FileFingerprint | None) -> FileFingerprint:
    stamp = read_stamp(path)
    if stored and stored.digest and stored.stamp == stamp:
        return stored
    with path.open("rb") as file:
        return FileFingerprint(stamp, hashlib.file_digest(file, "sha256").digest())


def read_fingerprints(connection: sqlite3.Connection) -> dict[Path, FileFingerprint]:
    rows = connection.execute("SELECT path, stamp, digest FROM photos")
    return {from_key(key): FileFingerprint(stamp, digest) for key, stamp, digest in rows}


def reconcile_rows(
    connection: sqlite3.Connection,
    root: Path,
    fingerprints: Mapping[Path, FileFingerprint],
    unreadable_paths: Collection[Path],
    prune: bool,
) -> IndexChanges:
    """Copy rows of identical content to the `fingerprints` under `root`, and drop stale rows.

    A photo that is missing outside `root`, or under one of `unreadable_paths`, may be on an
    unmounted drive, so only `prune` drops it.
    """
    with write_transaction(connection):
        stored = read_fingerprints(connection)
        source_paths = {
            _list_match_keys(path, fingerprint)[0]: path for path, fingerprint in stored.items()
        }
        new_photos, copies = {}, []
        for path, fingerprint in fingerprints.items():
            if stored.get(path) == fingerprint:
                continue
            if source_path := next(
                (
                    source_paths[match_key]
                    for match_key in _list_match_keys(path, fingerprint)
                    if match_key in source_paths
                ),
                None,
            ):
                row = connection.execute(
                    f"SELECT {CONTENT_COLUMNS} FROM photos WHERE path = ?", [to_key(source_path)]
                )
                copies.append((to_key(path), *fingerprint, *row.fetchone()))
            else:
                new_photos[path] = fingerprint
        absent_paths = [path for path in stored if path not in fingerprints]
        deleted_paths = {
            path
            for path in absent_paths
            if path.is_relative_to(root) and not any(map(path.is_relative_to, unreadable_paths))
        }
        missing_paths = deleted_paths | {path for path in absent_paths if not os.path.exists(path)}  # noqa: PTH110
        present_keys = {
            match_key
            for path, fingerprint in fingerprints.items()
            for match_key in _list_match_keys(path, fingerprint)
        }
        moved_paths = {
            path
            for path in missing_paths
            if _list_match_keys(path, stored[path])[0] in present_keys
        }
        removed = (missing_paths if prune else deleted_paths) - moved_paths
        outdated = [(to_key(path),) for path in (*moved_paths, *removed, *new_photos)]
        connection.executemany("DELETE FROM photos WHERE path = ?", outdated)
        connection.executemany(
            f"INSERT OR REPLACE INTO photos (path, stamp, digest, {CONTENT_COLUMNS}) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            copies,
        )
    moved = sum(path not in stored and path not in new_photos for path in fingerprints)
    return IndexChanges(new_photos, moved, len(removed), len(missing_paths - moved_paths - removed))


def _list_match_keys(path: Path, fingerprint: FileFingerprint) -> list[object]:
    """Return the keys that identify a photo, most reliable first. Version 1 has no digest."""
    return [*filter(None, [fingerprint.digest]), (path.name, fingerprint.stamp)]


def _parse_size(stamp: str) -> str:
    return stamp.partition(" ")[0]
