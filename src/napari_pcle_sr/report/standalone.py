"""Self-contained HTML pages, which load nothing from outside the file."""

from base64 import b64encode
from hashlib import sha256
from io import BytesIO

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from napari_pcle_sr.core.frames import Array

MAX_PAGE_BYTES = 200 * 10**6  # browsers are slow to open larger pages
MAX_WEBP_SIDE_PX = 16383  # a long mosaic may exceed it


def encode_data_uri(image: Array) -> str:
    """Encode losslessly: compression artefacts would be attributed to the method."""
    name = "webp" if max(image.shape) <= MAX_WEBP_SIDE_PX else "png"
    Image.fromarray(image).save(buffer := BytesIO(), name, lossless=True, quality=20, method=2)
    return f"data:image/{name};base64,{b64encode(buffer.getvalue()).decode()}"


def render_page(package: str, script_name: str, **context: object) -> str:
    """Render the page.html of `package`, with its page.css and its script inlined.

    Values are escaped. The template also gets `script_hash`, for its content security policy.
    """
    loader = PackageLoader(package, ".")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    script, style = (loader.get_source(environment, name)[0] for name in (script_name, "page.css"))
    script = script.replace("\r\n", "\n")  # browsers normalise newlines before hashing
    script_hash = b64encode(sha256(script.encode()).digest()).decode()
    return environment.get_template("page.html").render(
        context, script=script, script_hash=script_hash, style=style
    )
