"""Pictures and plots, as files or inside a page."""

import base64
import io
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel import InputError
from flimcart_tools.files.writing.kinds import stamped
from flimcart_tools.files.writing.outputs import Output, Outputs

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DPI = 110


def claim_plot(outputs: Outputs, path: Path) -> Output:
    """`Outputs.claim`, for a name whose suffix is of a format that a plot can have."""
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"{path}: a plot's name must end in .png, .svg or .pdf")
    return outputs.claim(path, stamped)


def write_figure(output: Output, figure: "Figure") -> None:
    data = io.BytesIO()
    figure.savefig(data, format=output.path.suffix[1:].lower(), dpi=_DPI, metadata={"Creator": output.stamp})
    output.write_bytes(data.getvalue())


def write_png(output: Output, bgr: NDArray[np.uint8]) -> None:
    from PIL import Image, PngImagePlugin

    data = io.BytesIO()
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Creator", output.stamp)
    Image.fromarray(bgr[..., ::-1]).save(data, "png", pnginfo=notes, compress_level=3)
    output.write_bytes(data.getvalue())


def figure_uri(figure: "Figure") -> str:
    """A plot for an `img` element's `src`."""
    data = io.BytesIO()
    figure.savefig(data, format="png", dpi=_DPI, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(data.getvalue()).decode()


def picture_uri(bgr: NDArray[np.uint8]) -> str:
    """A video frame for an `img` element's `src`."""
    from PIL import Image

    data = io.BytesIO()
    Image.fromarray(bgr[..., ::-1]).save(data, "jpeg", quality=90, subsampling=0)
    return "data:image/jpeg;base64," + base64.b64encode(data.getvalue()).decode()
