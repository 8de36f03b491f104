"""Measure folders as `du` does."""


def disk_used(*folders):
    """The bytes of the blocks that these folders take up. Hard links to one file count once."""
    statuses = (path.lstat() for folder in folders for path in (folder, *folder.rglob("*")))
    return 512 * sum({status.st_ino: status.st_blocks for status in statuses}.values())
