"""Adds our tests to upstream's test file of the same name."""

import ast
import sys

_MAIN = "__name__ == '__main__'"


def _imports(module: ast.Module) -> dict[str, tuple[str, ast.stmt]]:
    """Full name -> the name that it is bound to, and the statement."""
    found: dict[str, tuple[str, ast.stmt]] = {}
    for node in module.body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            found |= {prefix + a.name: (a.asname or a.name, node) for a in node.names}
    return found


def _defined(module: ast.Module) -> set[str]:
    names = {n.name for n in module.body if isinstance(n, ast.FunctionDef | ast.ClassDef)}
    assigned = [target for n in module.body if isinstance(n, ast.Assign) for target in n.targets]
    return names | {ast.unparse(target) for target in assigned}


def _main(module: ast.Module) -> ast.If | None:
    last = module.body[-1] if module.body else None
    return last if isinstance(last, ast.If) and ast.unparse(last.test) == _MAIN else None


def _group(name: str) -> int:
    """Imports stand in groups: __future__, the standard library, others, the project."""
    top = name.split(".")[0]
    if top in sys.stdlib_module_names:
        return int(top != "__future__")
    return 3 if top in ("tensorflow", "keras") and "." in name else 2


def _renamed(source: str, names: dict[str, str]) -> list[str]:
    lines = source.encode().split(b"\n")  # Columns count bytes.
    uses = [n for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Name) and n.id in names]
    for use in sorted(uses, key=lambda use: -use.col_offset):
        line, new = lines[use.lineno - 1], names[use.id].encode()
        lines[use.lineno - 1] = line[: use.col_offset] + new + line[use.end_col_offset :]
    return [line.decode() for line in lines]


def _with_import(source: str, name: str, statement: str) -> str:
    lines, key = source.split("\n"), (_group(name), name.lower())
    present = [((_group(n), n.lower()), s) for n, (_, s) in _imports(ast.parse(source)).items()]
    group = [(other, node) for other, node in present if other[0] == key[0]]
    if earlier := [node for other, node in group or present if other < key]:
        lines.insert(earlier[-1].end_lineno or 0, statement if group else f"\n{statement}")
    else:
        lines.insert((group or present)[0][1].lineno - 1, statement if group else f"{statement}\n")
    return "\n".join(lines)


def tests(theirs: str, ours: str) -> str | None:
    """One file with both sets of tests, or None if they cannot share one."""
    try:
        their_tree, our_tree = ast.parse(theirs), ast.parse(ours)
    except SyntaxError:
        return None
    their_imports, our_imports = _imports(their_tree), _imports(our_tree)
    if not their_imports or not our_imports:
        return None
    shared = our_imports.keys() & their_imports.keys()
    missing = {name: our_imports[name] for name in our_imports if name not in shared}
    # Our tests take upstream's names for the modules that both import.
    lines = _renamed(ours, {our_imports[name][0]: their_imports[name][0] for name in shared})
    their_main, our_main = _main(their_tree), _main(our_tree)
    first = max(node.end_lineno or 0 for _, node in our_imports.values())
    body = "\n".join(lines[first : our_main.lineno - 1 if our_main else None]).strip()
    if body in theirs:
        return theirs

    taken = _defined(their_tree) | {bound for bound, _ in their_imports.values()}
    if taken & (_defined(our_tree) | {bound for bound, _ in missing.values()}):
        return None
    merged = theirs.rstrip().split("\n")
    main = merged[their_main.lineno - 1 :] if their_main else []
    top = "\n".join(merged[: len(merged) - len(main)]).rstrip()
    if our_main:
        *setup, start = "\n".join(lines[our_main.lineno :]).rstrip().split("\n")
        if start not in main and not start.endswith("test.main()"):
            return None
        main = main or ['if __name__ == "__main__":', start]
        main[1:1] = [line for line in setup if line not in main]
    source = "\n\n\n".join([top, body, "\n".join(main)]).rstrip() + "\n"
    for name, (_, node) in missing.items():
        if name not in _imports(ast.parse(source)):  # One statement can import several.
            source = _with_import(source, name, "\n".join(lines[node.lineno - 1 : node.end_lineno]))
    return source
