"""Profiles as plain Python data, for the tests of reading, merging and comparing them."""
import collections
from pathlib import Path

import yaml

LOADER, DUMPER = yaml.CSafeLoader, yaml.CSafeDumper


def save(path, text):
    path.write_bytes(text if isinstance(text, bytes) else text.encode(errors="surrogateescape"))
    return path


def load(text):
    """YAML 1.1 takes the key `off` for false, so it is quoted first."""
    return yaml.load(text.replace("{ off:", "{ 'off':"), LOADER)


def load_yaml(path):
    return load(Path(path).read_text())


def document(functions, **header):
    usual = {"profile-version": 1, "binary-name": "app", "profile-flags": ["lbr"],
             "dfs-order": False, "hash-func": "xxh3"}
    return {"header": usual | {key.replace("_", "-"): value for key, value in header.items()},
            "functions": functions}


def function(name, fid, blocks=(), **keys):
    return {"name": name, "fid": fid, "hash": 0x1234, "exec": 1, "nblocks": 8,
            "blocks": list(blocks)} | keys


def block(bid, **keys):
    return {"bid": bid, "insns": 2} | keys


def dump(data, **style):
    return yaml.dump(data, Dumper=DUMPER, **style)


def counts(text):
    """Every count of a YAML profile that is not zero, by a key that does not depend on a `fid`."""
    functions = load(text)["functions"]
    names = {item["fid"]: item["name"] for item in functions}
    found = collections.Counter()
    for item in functions:
        for key in ("exec", "extern"):
            found[item["name"], key] += item.get(key, 0)
        for listed in item.get("blocks", []):
            place = item["name"], listed["bid"]
            for key in ("exec", "events"):
                found[*place, key] += listed.get(key, 0)
            for key in ("cnt", "mis"):
                for edge in listed.get("succ", []):
                    found[*place, edge["bid"], key] += edge.get(key, 0)
                for call in listed.get("calls", []):
                    callee = names.get(call["fid"]), call.get("disc", 0)
                    found[*place, call["off"], callee, key] += call.get(key, 0)
    return +found


def inline_tree(function, table):
    nodes, guid, parent = [], 0, 0
    for node in function.get("inline_tree", []):
        guid, parent = node.get("g", guid), parent + node.get("p", 0)
        nodes.append((table["gs"][guid], table["hs"][table["gh"][guid]], parent, node.get("cs", 0)))
    return nodes


def probes(text):
    """Each function's inline tree, and its probes as (block, node, kind, index)."""
    data = load(text)
    table, found = data.get("pseudo_probe_desc"), {}
    for item in data["functions"]:
        listed = []
        for place in item.get("blocks", []):
            listed += {(place["bid"], call.get("ppn", 0), "icall" if call.get("ind") else "call",
                        call["pp"]) for call in place.get("calls", []) if "pp" in call}
            for entry in place.get("probes", []):
                own = [("blk", bit + 1) for bit in range(64) if entry.get("blx", 0) >> bit & 1]
                own += [(kind, i) for kind in ("blk", "call", "icall") for i in entry.get(kind, [])]
                listed += [(place["bid"], node, *probe) for probe in own or [("blk", 1)]
                           for node in entry.get("ids", [entry.get("id", 0)])]
        found[item["name"]] = inline_tree(item, table), sorted(listed)
    return found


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
