"""Fill the template of a report's page, so that text from a trace stays text."""

from collections.abc import Callable

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from orca.base.text import printable


def page_of(package: str, *filters: Callable[..., object]) -> Template:
    """The `page.html` of a package. It can use each of `filters` by the function's name."""
    environment = Environment(
        loader=PackageLoader(package, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {each.__name__: each for each in filters}
    return environment.get_template("page.html")
