"""Save what the agent left in worktrees outside the project, whose files end with the sandbox."""

import os
import shlex
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from orca.base.errors import OrcaError
from orca.base.globs import CACHES
from orca.runtime.command import run_command
from orca.runtime.session import Sandbox
from orca.workspace.repo.gitdir import ALL_SAVED, IGNORED, UNCOMMITTED
from orca.workspace.stage import Stage

TIMEOUT = 120
_REMADE = shlex.join(
    f":(exclude,glob)**/{name}{'**' * name.endswith('/')}"
    for name in (*CACHES, "node_modules/", ".venv/", "venv/")
)
_SCRIPT = f"""
export GIT_AUTHOR_NAME=orca GIT_AUTHOR_EMAIL=orca@localhost GIT_AUTHOR_DATE="$(date +'%s %z')"
export GIT_COMMITTER_NAME=orca GIT_COMMITTER_EMAIL=orca@localhost GIT_COMMITTER_DATE="$GIT_AUTHOR_DATE"
commit() (
    changed=$(git status --porcelain -unormal) && [ -z "$changed" ] && exit
    export GIT_INDEX_FILE="$gitdir/index.orca"
    rm -f "$GIT_INDEX_FILE.lock" # left if orca was killed during this script, which then runs again
    cp "$gitdir/index" "$GIT_INDEX_FILE" && git add -A &&
    git commit-tree -p HEAD -m "Not committed in $top" "$(git write-tree)" > "$gitdir/{UNCOMMITTED.decode()}"
)
archive() (
    list="$gitdir/index.ignored" tar="$gitdir/{IGNORED.decode()}"
    git ls-files -z -oi --exclude-standard -- . {_REMADE} > "$list" || exit
    [ ! -s "$list" ] || tar --null -T "$list" -cf "$tar"
)
project=$1 && shift
for repository do for index in "$repository"/worktrees/*/index; do (
    cd "${{index%/*}}" && marker=$(cat gitdir) && cd "${{marker%/*}}" && top=$PWD || exit
    case $top/ in "${{project%/}}"/*) exit; esac
    gitdir=$(git rev-parse --absolute-git-dir) || exit
    if commit; then archive && : > "$gitdir/{ALL_SAVED.decode()}"; else archive; fi
) done; done
"""


@asynccontextmanager
async def saving_stray_worktrees(stage: Stage, sandbox: Sandbox) -> AsyncIterator[None]:
    """Run the agent in this block. Git runs inside, and landing says which files were saved."""
    repositories = stage.repositories.to_land
    script = f"set -- {shlex.join([stage.workdir, *(str(each.inside) for each in repositories)])}{_SCRIPT}"
    if repositories:
        sandbox.if_orphaned(script)
    try:
        yield
    finally:
        with suppress(OrcaError):
            if any(os.path.lexists(each.private / "worktrees") for each in repositories):
                await run_command(sandbox, script, "/", TIMEOUT)
            sandbox.if_orphaned(None)
