"""Install into `.tools/` what the tests need beyond the extra `dev`. What is there already is left alone."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TOOLS = Path(__file__).parents[1] / ".tools"
OLD_DSH, NODE_MAJOR, NEWEST_PYTHON = "0.1.5rc1", 24, "3.15"
NPM_PACKAGES = {  # by folder
    "axe": {"axe-core": "4.10.3"},
    "pnpm": {"pnpm": "10.18.3"},  # for `dsh plugin add`
    "ccusage": {"ccusage": "20.0.24"},  # for benchmarks/report.py
    "clients": {
        "@anthropic-ai/claude-code": "2.1.358",
        "@openai/codex": "0.177.3",
        "opencode-ai": "1.19.5",
        "@earendil-works/pi-coding-agent": "1.10.0",
    },
}
PYTHON_PACKAGES = {  # These have folders of their own, because their pins differ from trimtab's.
    f"dsh-{OLD_DSH}": [f"deepseek-harness-sdk=={OLD_DSH}"],
    "frameworks": [
        "langchain==1.7.1",
        "langchain-anthropic==1.9.3",
        "langchain-openai==1.8.11",
        "pydantic-ai-slim[anthropic,openai]==2.82.0",
        "openai-agents==0.28.0",
    ],
    "litellm": ["litellm[proxy]==1.108.22"],
}
LLAMA_CPP, SMALL_MODEL = "llama.cpp=9222=cpu*", "HuggingFaceTB/SmolLM2-135M-Instruct"
CONVERTER_PACKAGES = ["gguf==0.19.0", "huggingface_hub", "safetensors"]
PATH = os.pathsep.join([str(TOOLS / "node" / "bin"), os.environ["PATH"]])


def from_conda_forge(folder: str, package: str) -> bool:
    """Return False if there is no micromamba to install the package with."""
    if micromamba := shutil.which("micromamba"):
        options = ["--yes", "--quiet", "--prefix", str(TOOLS / folder), "--channel", "conda-forge"]
        subprocess.run([micromamba, "create", *options, package], check=True)
    return micromamba is not None


def install_node() -> None:
    node = shutil.which("node", path=PATH)
    version = subprocess.check_output([node, "--version"], text=True) if node else "v0"
    is_too_old = int(version.removeprefix("v").partition(".")[0]) < NODE_MAJOR
    if is_too_old and not from_conda_forge("node", f"nodejs={NODE_MAJOR}"):
        sys.exit(f"The tests need Node {NODE_MAJOR} or later on PATH, or micromamba to install it.")


def install_from_npm(folder: Path, packages: dict[str, str]) -> None:
    manifests = {name: folder / "node_modules" / name / "package.json" for name in packages}
    if {
        name: json.loads(path.read_bytes())["version"] for name, path in manifests.items() if path.exists()
    } == packages:
        return
    npm = shutil.which("npm", path=PATH) or sys.exit("The tests need npm.")
    folder.mkdir(parents=True, exist_ok=True)
    options = ["--prefix", str(folder), "--no-save", "--no-audit", "--no-fund", "--ignore-scripts"]
    pinned = [f"{name}@{version}" for name, version in packages.items()]
    subprocess.run([npm, "install", *options, *pinned], check=True, env=os.environ | {"PATH": PATH})


def install_from_pypi(folder: Path, packages: list[str]) -> None:
    if not (done := folder / ".installed").exists():
        options = ["--quiet", "--compile-bytecode", "--python", sys.executable, "--target", str(folder)]
        subprocess.run([sys.executable, "-m", "uv", "pip", "install", *options, *packages], check=True)
        done.touch()


def install_llama_server() -> None:
    model = TOOLS / "llama" / "model.gguf"
    if not (TOOLS / "llama" / "bin" / "llama-server").exists() and not from_conda_forge("llama", LLAMA_CPP):
        print("There is no micromamba, so the tests with llama.cpp's server will be skipped.")
    elif not model.exists():
        with tempfile.TemporaryDirectory() as packages:
            install_from_pypi(Path(packages), CONVERTER_PACKAGES)
            command = [sys.executable, str(Path(__file__).with_name("convert_to_gguf.py")), SMALL_MODEL, str(model)]
            subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": packages})


def install_from_conda_forge() -> None:
    """These go one after the other, because micromamba locks its cache."""
    install_llama_server()
    if not (TOOLS / "python").exists() and not from_conda_forge("python", f"python={NEWEST_PYTHON}"):
        print(f"There is no micromamba, so the tests on Python {NEWEST_PYTHON} will be skipped.")


if __name__ == "__main__":
    install_node()
    with ThreadPoolExecutor() as pool:
        installs = [pool.submit(install_from_conda_forge)]
        installs += [pool.submit(install_from_npm, TOOLS / name, packages) for name, packages in NPM_PACKAGES.items()]
        installs += [pool.submit(install_from_pypi, TOOLS / name, pins) for name, pins in PYTHON_PACKAGES.items()]
    for install in installs:
        install.result()
