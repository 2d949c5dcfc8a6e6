"""Detect layouts in photos, and retrieve photos by text."""

from layoutgen.errors import require_extra

with require_extra("photos"):
    from pillow_heif import register_heif_opener

    from layoutgen.photos.detection.annotator import Annotator
    from layoutgen.photos.retrieval.index import build_index
    from layoutgen.photos.retrieval.search import Hit, Illustrator

register_heif_opener()  # lets Pillow open HEIC files

__all__ = ["Annotator", "Hit", "Illustrator", "build_index"]
