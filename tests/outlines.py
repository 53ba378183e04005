"""YAML profiles in a form that does not depend on how their writer numbers things."""
from pathlib import Path

from profiles import load


def load_yaml(path):
    return load(Path(path).read_text())


def inline_tree(function, table):
    nodes, guid, parent = [], 0, 0
    for node in function.get("inline_tree", []):
        guid, parent = node.get("g", guid), parent + node.get("p", 0)
        nodes.append((table["gs"][guid], table["hs"][table["gh"][guid]], parent, node.get("cs", 0)))
    return nodes


def outlines(path, hashes=True):
    """Maps each function's name to its keys. Callees are named, and inline trees spelled out."""
    profile = load_yaml(path)
    names = {function["fid"]: function["name"] for function in profile["functions"]}
    for function in profile["functions"]:
        function["inline_tree"] = inline_tree(function, profile.get("pseudo_probe_desc"))
        for block in function.get("blocks", []):
            for call in block.get("calls", []):
                call["fid"] = names.get(call["fid"])
            block["probes"] = sorted((node, item.get("blk", [1]))
                                     for item in block.get("probes", [])
                                     for node in item.get("ids", [0]))
            if not hashes:
                del block["hash"]
    return {function["name"]: function for function in profile["functions"]}
