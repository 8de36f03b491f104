"""What a run costs before and after its agent."""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.pairs import Line, command, paired, project_in
from tests.support.base_image import base_image

LIBRARIES = "import aiohttp.web, docker, pydantic.type_adapter, pygit2, typer"


def lines(folder: Path) -> Iterator[Line]:
    project = project_in(folder)
    project.write({"README.md": "A project.\n"})
    project.commit()
    floor = command(project, "docker", "run", "--rm", "--network", "none", base_image(), "true")
    beside = "`docker run --rm --network none IMAGE true`"
    for what, argv in {"`orca record exec -- true`": "record exec -- true", "Its replay": "replay"}.items():
        yield Line(what, beside, paired(command(project, *project.program, *argv.split()), floor, 15), 2.2)
    imports = command(project, sys.executable, "-c", LIBRARIES)
    yield Line("Importing the five libraries, and no more", "The same", paired(imports, floor, 15), None)
