"""The text header of an ENVI file."""

import re
from pathlib import Path

from acquisition.errors import InputError

MAX_HEADER_BYTES = 4 * 2**20


class Header(dict[str, str]):
    """Fields by lower-case name. A braced value is kept without its braces."""

    def whole_number(self, name: str, default: int | None = None) -> int:
        if not self.get(name):
            if default is None:
                raise InputError(f"The header lacks '{name}'. Add the line '{name} = ...'.")
            return default
        if not re.fullmatch(r"\+?[0-9]{1,18}(\.0*)?", self[name]):
            raise InputError(f"The header has '{name} = {self[name][:40]}'; give a whole number.")
        return int(self[name].partition(".")[0])

    def words(self, name: str) -> list[str]:
        return [word.strip() for word in self.get(name, "").split(",") if word.strip()]

    def numbers(self, name: str) -> list[float]:
        try:
            return [float(word) for word in re.findall(r"[^\s,]+", self.get(name, ""))]
        except ValueError as error:
            raise InputError(
                f"The header's '{name}' is not a comma-separated list of numbers ({error})."
            ) from None

    def number(self, name: str) -> float | None:
        values = self.numbers(name)
        if len(values) > 1:
            raise InputError(
                f"The header has '{name} = {self[name][:40]}'; give one number, with a decimal "
                "point and no other separator."
            )
        return values[0] if values else None


def read_header(path: Path) -> Header:
    if path.stat().st_size > MAX_HEADER_BYTES:
        raise InputError(f"{path.name} is over {MAX_HEADER_BYTES:,} bytes, too long for a header.")
    lines = [line.strip() for line in path.read_text("utf-8-sig", "replace").split("\n")]
    content = iter(line for line in lines if line and not line.startswith(";"))
    if not next(content, "").upper().startswith("ENVI"):
        raise InputError(
            f"{path.name} does not start with the line 'ENVI'. It may be an ESRI or Analyze "
            "header, or not UTF-8 text; export the cube as ENVI."
        )
    header = Header()
    name = ""
    for line in content:
        if not (line.startswith("{") and name and not header[name]):
            key, equals, line = line.partition("=")
            if not equals:
                continue
            name = " ".join(key.lower().split())
        parts = [line.strip()]
        while parts[0].startswith("{") and "}" not in parts[-1]:
            parts.append(next(content, ""))
            if not parts[-1]:
                raise InputError(f"The header's '{name}' has no closing brace; it is cut off.")
        value = "\n".join(parts)
        if value.startswith("{"):
            value = value[1 : value.rindex("}")].strip()
        if header.get(name) and header[name] != value and name != "description":
            raise InputError(f"The header gives '{name}' twice, with two values. Remove one.")
        header[name] = value
    return header
