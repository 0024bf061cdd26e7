"""junit.xml: a suite per environment and a case per cell. Undecided is an error, never a pass."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from trtmatrix.core import words
from trtmatrix.core.grouping import grouped
from trtmatrix.core.results import Cell, Results
from trtmatrix.report.decision import headline
from trtmatrix.report.points import sentence

_TAGS = {"fail": "failure", "undecided": "error"}
_COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def junit(results: Results) -> str:
    root = Element("testsuites", name="trtmatrix", time=f"{results.seconds:.3f}")
    for name, cells in grouped(results.cells, lambda cell: cell.environment + words.on(cell.target)).items():
        suite = _add(root, "testsuite", name=name, timestamp=f"{results.started:%Y-%m-%dT%H:%M:%S}")
        for cell in cells:
            _add_case(suite, cell)
    unexplained = results.verdict != "pass" and all(cell.verdict != results.verdict for cell in results.cells)
    if unexplained or not results.complete:
        case = _add(_add(root, "testsuite", name="run"), "testcase", classname="run", name="verdict")
        tag = _TAGS[results.verdict] if unexplained else "error"
        message = headline(results) if results.complete else "The run was interrupted."
        _add(case, tag, "\n".join(results.notices), message=message)
    if results.only is not None:
        case = _add(_add(root, "testsuite", name="partial run"), "testcase", classname="run", name="the rest")
        _add(case, "skipped", message=f"This is a partial run, of --only {results.only}.")
    return _document(root)


def junit_without_results(reason: str) -> str:
    root = Element("testsuites", name="trtmatrix")
    case = _add(_add(root, "testsuite", name="run"), "testcase", classname="run", name="verdict")
    _add(case, "error", reason, message=reason)
    return _document(root)


def _document(root: Element) -> str:
    for element in [root, *root]:
        for attribute, tag in _COUNTS.items():
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _add_case(suite: Element, cell: Cell) -> None:
    case = _add(suite, "testcase", classname=suite.attrib["name"], name=str(cell.id))
    lines = [f"{each.severity}: {each.kind}: {sentence(each)}" for each in cell.findings]
    findings = "\n".join(filter(None, [*lines, words.metrics(cell)]))
    details = "\n\n".join(filter(None, [findings, cell.log_excerpt]))
    if blocking := next((finding for finding in cell.findings if finding.severity == "fail"), None):
        _add(case, "failure", details, type=blocking.kind, message=sentence(blocking))
    elif cell.undecided:
        _add(case, "error", details, type="undecided", message=cell.undecided)
    elif cell.status != "ok":
        _add(case, "skipped", message=f"{cell.status}: {cell.reason}" if cell.reason else cell.status)
    elif findings:
        _add(case, "system-out", findings)


def _add(parent: Element, tag: str, text: str = "", **attributes: str) -> Element:
    element = SubElement(parent, tag, {key: words.line(value, 1000) for key, value in attributes.items()})
    element.text = words.printable(text)
    return element
