"""Writes a file whole or not at all."""

import os
import shutil
import uuid
from pathlib import Path

from mlstrat_sql.errors import InputError


def write_whole(location: str | os.PathLike[str], data: bytes) -> None:
    """Readers see the old file or the new one, whenever the writer dies."""
    path = writable_path(location)
    draft = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        try:
            with draft.open("xb") as file:
                if path.exists():
                    shutil.copymode(path, draft)  # A private file stays private.
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {location}: {error.strerror}.") from error


def writable_path(location: str | os.PathLike[str]) -> Path:
    """The file behind any links. Call this before long work, so that a wrong path fails early."""
    path = Path(location).expanduser().resolve()
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {location}: there is no folder {path.parent}.")
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot write {location}: it is a folder or a device. Name a file.")
    return path
