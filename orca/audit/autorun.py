"""Files that tools run automatically, such as git hooks. An edit to one can later run code on the host."""

from orca.base.globs import matcher

_PATTERNS = {
    "git hook or config": ".git .githooks/ .husky/ .pre-commit-config.yaml lefthook.y*ml "
    ".gitattributes .gitmodules",
    "editor config": ".vscode/ .idea/ .zed/ .devcontainer/ *.code-workspace .exrc .nvim.lua .dir-locals.el",
    "CI config": "**/.github/workflows/ **/.github/actions/ .gitlab-ci.yml .circleci/ .buildkite/ .ci/ "
    "Jenkinsfile azure-pipelines.yml bitbucket-pipelines.yml .travis.yml",
    "agent config": ".claude/ .codex/ .cursor/ .gemini/ .opencode/ .mcp.json opencode.json* .aider.conf.yml "
    "CLAUDE.md AGENTS.md GEMINI.md .cursorrules copilot-instructions.md",
    "shell start-up": ".envrc .bashrc .bash_profile .zshrc .profile mise.toml .mise.toml",
    "install or build script": "package.json .npmrc .yarnrc* .pnpmfile.cjs setup.py pyproject.toml build.rs "
    ".cargo/ Makefile GNUmakefile gradlew *.gradle *.gradle.kts",
    "Python start-up": "conftest.py sitecustomize.py usercustomize.py *.pth",
}
EVERYDAY = ("install or build script", "Python start-up")
# The folder may be opened on a file system that ignores case.
_SPECS = {kind: matcher(patterns.lower().split()) for kind, patterns in _PATTERNS.items()}


def autorun_kind(path: str) -> str | None:
    """What kind of auto-run file this is, if it is one. A link in place of such a folder counts too."""
    forms = (path.lower(), f"{path.lower()}/")
    return next((kind for kind, spec in _SPECS.items() if any(map(spec, forms))), None)
