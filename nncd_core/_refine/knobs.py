import json, os
_T = json.loads(os.environ.get("T", "{}"))
def T(name, default): return _T.get(name, default)
