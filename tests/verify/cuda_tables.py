"""Prints, as JSON, the dtypes in which torch's own tests say that CUDA has each operator and its backward pass."""

import json
from collections import defaultdict

from torch.testing._internal.common_methods_invocations import op_db

forward, backward = defaultdict(list), defaultdict(list)
for entry in op_db:
    for name in {entry.name.rpartition(".")[2], entry.aten_name, *(alias.name for alias in entry.aliases)}:
        forward[name] += map(str, entry.supported_dtypes("cuda"))
        backward[name] += map(str, entry.supported_backward_dtypes("cuda"))
print(json.dumps({"forward": forward, "backward": backward}))
