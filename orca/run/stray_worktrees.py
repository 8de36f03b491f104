"""Save what the agent left in worktrees outside the project, whose files end with the sandbox."""

import shlex
from contextlib import suppress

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
    export GIT_INDEX_FILE="$gitdir/index.orca" && cp "$gitdir/index" "$GIT_INDEX_FILE" && git add -A &&
    git commit-tree -p HEAD -m "Not committed in $top" "$(git write-tree)" > "$gitdir/{UNCOMMITTED.decode()}"
)
archive() (
    list="$gitdir/index.ignored" tar="$gitdir/{IGNORED.decode()}"
    git ls-files -z -oi --exclude-standard -- . {_REMADE} > "$list" || exit
    [ ! -s "$list" ] || tar --null -T "$list" -cf "$tar"
)
for top do (
    cd "$top" && gitdir=$(git rev-parse --absolute-git-dir) || exit
    if commit; then archive && : > "$gitdir/{ALL_SAVED.decode()}"; else archive; fi
) done
"""


async def commit_stray_worktrees(stage: Stage, sandbox: Sandbox) -> None:
    """Call this once the agent has ended. Git runs inside, and landing says which files were saved."""
    if tops := stage.repositories.stray_worktrees():
        with suppress(OrcaError):
            await run_command(sandbox, f"set -- {shlex.join(map(str, tops))}{_SCRIPT}", "/", TIMEOUT)
