"""What `export` writes for readers: commit messages, release notes, a pull request's text."""

import posixpath
import re
import textwrap
from collections.abc import Collection, Sequence

from tfpatch import Error
from tfpatch.series import Variant
from tfpatch.series.plan import Step

# Fields of a header that are not for upstream's log. An indented line continues one.
_OWN_FIELDS = re.compile(
    r"^(Forwarded|Applied-Upstream|Release-Note|Outdates-Test):(.*\n?(?: .*\n?)*)", re.M
)
# Code comes first, since it can look like a link.
_LINK = re.compile(r"```[\s\S]*?```|`[^`]*`|!?\[([^\]]*)\]\(([^)#:]+)(#[^)]*)?\)")


def fields(patch: Variant, name: str) -> list[str]:
    found = _OWN_FIELDS.findall(patch.header)
    return [" ".join(text.split()) for field, text in found if field == name]


def _body(patch: Variant) -> str:
    return _OWN_FIELDS.sub("", patch.header.partition("\n")[2]).strip()


def message(patch: Variant) -> str:
    return f"{patch.subject}\n\n{_body(patch)}".strip() + "\n"


def with_release_note(notes: str, patch: Variant) -> str:
    """RELEASE.md with a patch's note under the bug fixes of the release at its top."""
    note = (" ".join(fields(patch, "Release-Note")) or patch.subject).removesuffix(".")
    bugs = re.findall(r"^Bug: .*/tensorflow/issues/(\d+)$", patch.header, re.M)
    note += "".join(f" (#{bug})" for bug in bugs if f"#{bug}" not in note)
    # A span of code stays on one line.
    note = re.sub("`.*?`", lambda code: code[0].replace(" ", "\0"), f"* {note}.")
    note = textwrap.fill(
        note, 80, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    ).replace("\0", " ")

    top = re.match(r".*?# Release .*?(?=\n+## Thanks|\n+# Release |\n*\Z)", notes, re.S)
    if not top:
        raise Error("RELEASE.md names no release")
    heading = "Bug Fixes and Other Changes"
    section = re.search(rf"^#+ {heading}(.*?)(?=\n+#|\Z)", top[0], re.M | re.S)
    if not section:
        return f"{top[0]}\n\n### {heading}\n\n{note}{notes[top.end() :]}"
    gap = "\n" if section[1].strip() else "\n\n"
    return notes[: section.end()] + gap + note + notes[section.end() :]


def with_links_to(files: Collection[str], path: str, page: str) -> str:
    """A Markdown page in which a link to anything but `files` is a plain mention."""

    def relink(link: re.Match[str]) -> str:
        if link[2] is None:
            return link[0]
        target = posixpath.normpath(posixpath.join(posixpath.dirname(path), link[2]))
        if target in files:
            return link[0]
        mention = f"tfpatch's `{target}`"
        return mention if target.endswith(link[1].strip("`")) else f"{link[1]} (see {mention})"

    return _LINK.sub(relink, page)


def pull_request(steps: Sequence[Step], tests: Collection[str]) -> str:
    """One text for a branch. Its title is that of the first fix that no other one needs."""
    needed = {name for step in steps for name in step.patch.needs}
    first, *others = [step for step in steps if step.patch.name not in needed]
    title = first.variant.subject
    if others:
        title += f", and {len(steps) - 1} more fix{'es' * (len(steps) > 2)}"
    parts = [f"Title: {title}"]
    for step in steps:
        parts += [f"### {step.variant.subject}"] * (len(steps) > 1) + [_body(step.variant)]
    parts.append("\n".join(["Tests:", *(f"- `{test}`" for test in tests)]))
    parts.append("Language models wrote this change and its tests.")
    return "\n\n".join(filter(None, parts))
