"""The last release's manual, as git history has it."""

import re

from support import ROOT, blocks_of_code, run

LAST_RELEASE = "684b1334d852aedece13a2e3961ea3858004195c"


def git(*arguments):
    """This fails in a shallow clone, which lacks the release."""
    return run("git", *arguments, cwd=ROOT).stdout


def released_pages():
    """The text of each page, but for those whose example has an upgrade step in the changelog."""
    newest = (ROOT / "CHANGELOG.md").read_text().split("\n## ")[1]
    upgraded = re.findall(r"[Tt]he example of `(\S+)`", newest)
    pages = git("ls-tree", "-r", "--name-only", LAST_RELEASE, "README.md", "docs").split()
    wanted = [page for page in pages if page.endswith(".md") and page not in upgraded]
    return {page: git("show", f"{LAST_RELEASE}:{page}") for page in wanted}


def released_rust(with_candle):
    programs = [code for text in released_pages().values() for code in blocks_of_code(text, "rust")]
    return [code for code in programs if ("candle" in code) == with_candle]
