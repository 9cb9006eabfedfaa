"""What a run published. Nothing else in its folder can be fetched, and so no journal."""

import io
import zipfile
from pathlib import Path

from starlette.responses import FileResponse, Response

from hepafed.console.app import download
from hepafed_server.output import PUBLISHED
from hepafed_shared.errors import HepafedError


def published_file(out: Path, name: str) -> Response:
    path, root = (out / name.replace("\0", "")).resolve(), out.resolve()
    if not (path.is_file() and any(path.is_relative_to(root / own) for own in PUBLISHED)):
        raise HepafedError(f"The results have no file {name!r}.")
    return FileResponse(path)


def zipped_model(folder: Path) -> Response:
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(folder.iterdir()):
            archive.write(path, f"model/{path.name}")
    return download(f"{folder.parent.name}-model.zip", [content.getvalue()])
