"""Every file and heading that a page names or links to exists."""

import re
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
PAGES = [
    *ROOT.glob("*.md"),
    *(page for folder in ("docs", "tests", "tools") for page in (ROOT / folder).rglob("*.md")),
]
SOURCE_FOLDER = (
    "autodiff|bench|cli|cmake|docs|examples|include|io|nn|ops|rand|runtime|scheduler|scripts"
    "|simulation|startup|tests|tools|train"
)


def without_code_blocks(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", without_code_blocks(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_references(page, root):
    text = without_code_blocks(page)
    for link in re.findall(r"\]\(([^):]+)\)", text):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link
    # Folders are left out, since they may be the user's, the build's or an installation's.
    for path in re.findall(rf"`((?:{SOURCE_FOLDER})/[a-z0-9_/-]+\.\w+)`", text):
        if not (root / path).exists() and not (page.parent / path).exists():
            yield path


class References(unittest.TestCase):
    def test_all_lead_somewhere(self):
        self.assertIn(ROOT / "docs/architecture.md", PAGES)
        broken = [(page.name, name) for page in PAGES for name in broken_references(page, ROOT)]
        self.assertEqual(broken, [])

    def test_broken_ones_are_found(self):
        with tempfile.TemporaryDirectory() as folder:
            page = Path(folder, "page.md")
            page.write_text("# A title\n[1](#a-title) [2](#other) [3](gone.md) `ops/gone.c`\n")
            found = list(broken_references(page, Path(folder)))
        self.assertEqual(found, ["#other", "gone.md", "ops/gone.c"])


if __name__ == "__main__":
    unittest.main()
