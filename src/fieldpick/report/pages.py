"""The templates, with every value escaped."""

from typing import Any

import jinja2


def render(template: str, **values: Any) -> str:
    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True)
    return pages.get_template(template).render(**values)
