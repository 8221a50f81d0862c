"""Checks checkpoints against Python's safetensors and xxhash, and against a disk that fills up.

Usage: check_checkpoints.py BUILD_FOLDER
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import xxhash
from safetensors.numpy import load_file, save_file

BLOCK_BYTES = 1 << 20
TYPES = ("float64", "float32", "float16", ml_dtypes.bfloat16, "int64", "int32", "int8", "uint8", "bool")

# Has room for two checkpoints of 1.2 MB, but not with the filler. The mount ends with its namespace.
FULL_DISK = """
mount -t tmpfs -o size=3m tmpfs "$2"
"$1" "$2" 33000 1
head -c 1000000 /dev/zero >"$2/filler"
if "$1" "$2" 33000 1; then exit 1; fi
rm "$2/filler"
ls "$2" | wc -l
"$1" "$2" 33000 1
"""


def expect(condition: bool, complaint: str) -> None:
    if not condition:
        sys.exit(f"check_checkpoints: {complaint}")


def run(*command: str | Path) -> str:
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    expect(result.returncode == 0, f"{command[0]} failed:\n{result.stdout}")
    return result.stdout


def described(arrays: dict[str, Any]) -> dict[str, tuple[str, tuple[int, ...], bytes]]:
    return {name: (array.dtype.name, array.shape, array.tobytes()) for name, array in arrays.items()}


def read_folder(folder: Path) -> dict[str, Any]:
    """Reads a checkpoint as docs/formats.md describes it."""
    manifest = json.loads((folder / "weir-checkpoint.json").read_text())
    compact = json.dumps(manifest["content"], separators=(",", ":"), ensure_ascii=False)
    expect(
        xxhash.xxh3_64_hexdigest(compact.encode()) == manifest["checksum"], "the manifest's checksum differs"
    )
    arrays: dict[str, Any] = {}
    for name, entry in manifest["content"]["tensors"].items():
        for part in entry["parts"]:
            box = [(first, first + size) for first, size in zip(part["first"], part["size"], strict=True)]
            suffix = "[" + ", ".join(f"{first}:{end}" for first, end in box) + "]"
            piece = load_file(folder / part["file"])[name + suffix if len(entry["parts"]) > 1 else name]
            data = piece.tobytes()
            blocks = (data[first : first + BLOCK_BYTES] for first in range(0, len(data), BLOCK_BYTES))
            checksums = list(map(xxhash.xxh3_64_hexdigest, blocks))
            expect(checksums == part["checksums"], f"{name}'s checksums differ")
            whole = arrays.setdefault(name, np.zeros(entry["shape"], piece.dtype))
            whole[tuple(slice(first, end) for first, end in box)] = piece
    return arrays


def check_parts() -> None:
    arrays = read_folder(Path(__file__).parent.parent / "data/tally_v2.checkpoint")
    names = {"w": 5, "w/1 back in tally": 4, "w/2 back in tally": 3}
    expected = {name: np.full((2, 3), value, np.float32) for name, value in names.items()}
    expect(described(arrays) == described(expected), "the stored checkpoint in parts reads differently")


def check_both_directions(tool: Path, scratch: Path) -> None:
    random = np.random.default_rng(0)
    arrays = {np.dtype(each).name: random.integers(0, 100, (3, 5)).astype(each) for each in TYPES}
    arrays |= {"scalar": np.array(1.5), "empty": np.zeros((0, 2)), "größer/w": random.random((700, 500))}
    save_file(arrays, scratch / "theirs.safetensors", metadata={"by": "Python"})
    run(tool, "checkpoint", "convert", scratch / "theirs.safetensors", scratch / "ours")
    expect(
        described(read_folder(scratch / "ours")) == described(arrays), "our folder differs from their file"
    )
    run(tool, "checkpoint", "convert", scratch / "ours", scratch / "flow", "--format", "oneflow")
    run(tool, "checkpoint", "convert", scratch / "flow", scratch / "ours.safetensors")
    expect(
        described(load_file(scratch / "ours.safetensors")) == described(arrays),
        "our file differs from theirs",
    )


def check_session(saver: Path, folder: Path) -> None:
    run(saver, folder, "2", "5")
    values = {"w": 5, "w/1 back in tally": 4, "w/2 back in tally": 3}
    expected = {name: np.full((2, 3), value, "float32") for name, value in values.items()}
    expect(described(read_folder(folder)) == described(expected), "a session's checkpoint has other values")


def check_full_disk(saver: Path, folder: Path) -> None:
    folder.mkdir()
    alone = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*alone, "mount", "-t", "tmpfs", "tmpfs", str(folder)], check=False).returncode != 0:
        print("Skipped the full disk: this user cannot mount one in a namespace.")
        return
    first, refusal, files, second = run(*alone, "sh", "-ec", FULL_DISK, "sh", saver, folder).splitlines()
    expect("No space left on device" in refusal, f"the full disk was reported as: {refusal}")
    expect((first, files, second) == ("1", "2", "2"), "the full disk cost the old checkpoint, or left files")


def main() -> None:
    build = Path(sys.argv[1])
    saver = build / "tests" / "checkpoint_saver"
    with tempfile.TemporaryDirectory() as scratch:
        check_both_directions(build / "bin" / "weir", Path(scratch))
        check_parts()
        check_session(saver, Path(scratch, "session"))
        check_full_disk(saver, Path(scratch, "disk"))
    print("The checkpoints passed.")


if __name__ == "__main__":
    main()
