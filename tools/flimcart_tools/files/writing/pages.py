"""Self-contained HTML reports, in which users' text stays text."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from flimcart_tools.files.writing.outputs import Output

_TEMPLATES = Environment(
    loader=PackageLoader("flimcart_tools", "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_page(output: Output, template: str, *, title: str, simulated: bool, **values: object) -> None:
    """Fill in `template`, which is a path within flimcart_tools and extends files/writing/page.html."""
    page = _TEMPLATES.get_template(template)
    text = page.render(stamp=output.stamp, title=title, simulated=simulated, **values)
    output.write_bytes(text.encode(errors="replace"))  # a file's name may hold bytes that are not text
