"""Writes the VS Code extension: `python -m tools.vsix [FOLDER]`."""

from __future__ import annotations

import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path
from xml.sax.saxutils import escape

import tsuba

ROOT = Path(__file__).parents[1]
_TYPES = {"cjs": "text/javascript", "json": "application/json", "txt": "text/plain", "vsixmanifest": "text/xml"}
_MANIFEST = """<?xml version="1.0" encoding="utf-8"?>
<PackageManifest Version="2.0.0" xmlns="http://schemas.microsoft.com/developer/vsx-schema/2011">
  <Metadata>
    <Identity Language="en-US" Id="{name}" Version="{version}" Publisher="{publisher}"/>
    <DisplayName>{displayName}</DisplayName>
    <Description xml:space="preserve">{description}</Description>
  </Metadata>
  <Installation><InstallationTarget Id="Microsoft.VisualStudio.Code"/></Installation>
  <Dependencies/>
  <Assets><Asset Type="Microsoft.VisualStudio.Code.Manifest" Path="extension/package.json" Addressable="true"/></Assets>
</PackageManifest>
"""


def build(folder: Path) -> Path:
    manifest = json.loads((ROOT / "vscode/package.json").read_text("utf-8")) | {"version": tsuba.__version__}
    options = ["--bundle", "--format=cjs", "--platform=node", "--target=node20", "--external:vscode"]
    command = ["node_modules/.bin/esbuild", "vscode/src/extension.ts", *options]
    code = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout
    types = "".join(f'<Default Extension=".{suffix}" ContentType="{kind}"/>' for suffix, kind in _TYPES.items())
    schemas = sorted(ROOT.glob("tsuba/workspace/schemas/*.json"))
    files = {
        "[Content_Types].xml": f'<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types">{types}</Types>',
        "extension.vsixmanifest": _MANIFEST.format_map({key: escape(str(value)) for key, value in manifest.items()}),
        "extension/package.json": json.dumps(manifest, indent=2),
        f"extension/{manifest['main']}": code,
        "extension/licences.txt": _licences(code),
        **{f"extension/schemas/{path.name}": path.read_text("utf-8") for path in schemas},
    }
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path := folder / f"tsuba-{tsuba.__version__}.vsix", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return path


def _licences(code: str) -> str:
    """Of the packages in the bundle, whose files esbuild names in comments."""
    folders = sorted(set(re.findall(r"(?m)^// (.*node_modules/(?:@[^/]+/)?[^/]+)/", code)))
    paths = [path for folder in folders for path in sorted((ROOT / folder).glob("[Ll][Ii][Cc][Ee][Nn]*"))]
    return "\n\n".join(f"{path.parent.name}\n\n{path.read_text('utf-8')}" for path in paths)


if __name__ == "__main__":
    print(build(Path(sys.argv[1]) if sys.argv[1:] else ROOT / "build/vsix"))
