"""A call of each operator, as TypeScript spells it. `$x` stands for that input."""

import re

import torch
from torch.nn import functional


def make_inputs():
    torch.manual_seed(0)
    floats = {
        "x": (3, 4), "y": (3, 4), "w": (4, 5), "v": (4,), "u": (4,), "pair": (2, 4), "batch": (2, 3, 4),
        "batchT": (2, 4, 3), "image": (1, 2, 5, 5), "filter": (3, 2, 2, 2), "line": (2, 3, 2), "tall": (3, 1),
        "meanFixed": (4,),
    }  # fmt: skip
    stored = ("uint8", "int8", "int16", "int32", "uint16", "uint32", "uint64", "float16", "bfloat16", "float64")
    return {
        **{name: torch.randn(shape) for name, shape in floats.items()},
        **{name: torch.arange(5).to(getattr(torch, name)) for name in (*stored, "float8_e4m3fn", "float8_e5m2")},
        "p": torch.rand(3, 4) * 0.8 + 0.1,
        "targetFixed": torch.rand(3, 4),
        "varianceFixed": torch.rand(4) + 1,
        "mask": torch.rand(3, 4) > 0.5,
        "rows": torch.tensor([2, 0]),
        "labels": torch.tensor([3, 0, 1]),
        "places": torch.tensor([[1, 0], [3, 2], [0, 1]]),
        "scalar": torch.tensor(2.5),
        "empty": torch.zeros(0, 3),
    }


def each(names, *arguments):
    return [(name, *arguments) for name in names.split()]


CASES = [
    *each("zeros ones rand randn", [2, 3], "$device"),
    ("empty", [2, 0], "$device", {"dtype": "f16"}),
    ("full", [2], 1.5, "$device"),
    ("randint", 3, 9, [5], "$device"),
    *each("randperm arange eye", 4, "$device"),
    ("arange", 1, 2, "$device", {"step": 0.25}),
    ("linspace", 0, 1, 5, "$device"),
    ("emptyLike", "$empty"),
    ("fullLike", "$x", 3),
    *each("zerosLike onesLike randLike randnLike clone detach contiguous t flatten diagonal unbind tril triu", "$x"),
    *each("reshape view", "$x", [2, -1]),
    *each("expand repeat", "$tall", [3, 2]),
    *each("transpose movedim", "$batch", 0, 2),
    ("unflatten", "$x", 1, [2, 2]),
    ("squeeze", "$tall"),
    ("squeeze", "$tall", 1),
    *each("unsqueeze roll softmax logSoftmax cumsum logsumexp", "$x", 1),
    *each("permute flip pad", "$x", [1, 0]),
    ("narrow", "$x", 1, 1, 2),
    *each("chunk split", "$x", 2, 1),
    ("split", "$x", [1, 3], 1),
    ("select", "$x", 1, -1),
    ("slice", "$x", 1, 1, None, 2),
    *each("repeatInterleave topk", "$x", 2, 1),
    *each("cat stack", ["$x", "$y"], 1),
    *each("abs neg sign square exp expm1 sin cos tanh erf floor ceil round trunc isnan isinf isfinite nanToNum", "$x"),
    *each("reciprocal sqrt rsqrt log log2 log1p tan", "$p"),
    *each("logicalNot all any nonzero", "$mask"),
    *each("clamp clamp_", "$x", None, 0.5),
    *each("add sub mul div remainder eq ne lt le gt ge pow maximum minimum atan2 logicalAnd logicalOr", "$p", "$v"),
    *each("add sub mul div remainder eq ne lt le gt ge pow add_ sub_ mul_ div_ fill_", "$p", 0.5),
    *each("add sub add_ sub_", "$x", "$y", {"alpha": 2}),
    *each("mul_ div_ copy_", "$x", "$p"),
    ("where", "$mask", "$x", "$y"),
    ("where", "$mask", "$x", 2),
    ("where", "$mask", 2, "$x"),
    ("lerp", "$x", "$y", 0.25),
    *each("lerp addcmul_ addcdiv_", "$x", "$y", "$p"),
    *each("relu leakyRelu elu gelu silu sigmoid softplus zero_ relu_ uniform_ normal_", "$x"),
    ("gelu", "$x", {"approximate": "tanh"}),
    ("dropout", "$x", 0.5, True),
    *each("maskedFill maskedFill_", "$x", "$mask", -3),
    *each("indexCopy_ indexAdd_ indexAdd", "$x", 0, "$rows", "$pair"),
    *each("indexPut indexPut_", "$x", ["$rows"], "$pair"),
    *each("sum mean prod variance std max min norm argmax argmin amax amin sort argsort", "$x"),
    *each("sum mean prod max min argmax amax sort", "$x", 0, True),
    *each("sum variance norm", "$batch", {"dim": [0, 2], "keepdim": True}),
    ("multinomial", "$p", 2),
    ("matmul", "$batch", "$w"),
    ("linear", "$pair", "$x"),
    ("bmm", "$batch", "$batchT"),
    *each("dot outer", "$v", "$u"),
    ("einsum", "ij,jk->ki", ["$x", "$w"]),
    ("conv1d", "$batch", "$line", None, 2),
    ("conv2d", "$image", "$filter", {"padding": 1, "stride": [1, 2]}),
    *each("maxPool2d avgPool2d", "$image", 2),
    ("sdpa", "$batch", "$batch", "$batch", {"isCausal": True, "scale": 0.3}),
    ("index", "$x", [None, "$rows"]),
    ("indexSelect", "$x", 1, "$rows"),
    ("gather", "$x", 1, "$places"),
    ("maskedSelect", "$x", "$mask"),
    ("embedding", "$w", "$places"),
    ("oneHot", "$labels", 5),
    ("scatter", "$x", 1, "$places", 7),
    *each("scatter scatterAdd", "$x", 1, "$places", "$targetFixed"),
    ("layerNorm", "$x", [4], "$v", "$u"),
    ("rmsNorm", "$x", [4], "$v", 0.01),
    ("groupNorm", "$batchT", 2, "$v", "$u"),
    ("batchNorm", "$x", "$v", "$u", "$meanFixed", "$varianceFixed", True, 0.1, 1e-5, True),
    *each("mseLoss l1Loss huberLoss binaryCrossEntropy binaryCrossEntropyWithLogits", "$p", "$targetFixed"),
    ("mseLoss", "$x", "$y", "none"),
    ("nllLoss", "$x", "$labels", {"reduction": "sum"}),
    ("crossEntropy", "$x", "$labels", {"labelSmoothing": 0.1, "ignoreIndex": 0}),
]

SPELT_OTHERWISE = {
    "variance": torch.var,
    "norm": torch.linalg.vector_norm,
    "sdpa": functional.scaled_dot_product_attention,
    "slice": lambda x, dim, start, end, step: x[:, start:end:step],
    "index": lambda x, indices: x[:, indices[1]],
    "flip": torch.flip,
    "embedding": torch.embedding,
    "batchNorm": torch.batch_norm,
    "sort": lambda x, dim=-1, descending=False: x.sort(dim, descending),
    "where": torch.where,
    "mseLoss": lambda x, y, reduction="mean": functional.mse_loss(x, y, reduction=reduction),
}


def snake(name):
    return re.sub("[A-Z]", lambda letter: "_" + letter[0].lower(), name)


def in_pytorch(index, inputs, device):
    """The case's outputs and gradients through PyTorch's Python interface, by the names that `main.ts` gives them."""
    (name, *given), leaves = CASES[index], []
    named = {snake(key): value for key, value in given.pop().items()} if isinstance(given[-1], dict) else {}
    if "dtype" in named:
        named["dtype"] = torch.float16
    if given[-1] == "$device":
        named["device"] = device
        given.pop()

    def resolve(value):
        if isinstance(value, list):
            return [resolve(item) for item in value]
        if not (isinstance(value, str) and value[0] == "$"):
            return value
        copy = inputs[value[1:]].to(device, copy=True)
        if copy.dtype is torch.float32 and not name.endswith("_") and not value.endswith("Fixed"):
            leaves.append(copy.requires_grad_())
        return copy

    arguments = [resolve(value) for value in given]
    homes = (torch.Tensor, functional, torch)
    function = SPELT_OTHERWISE.get(name) or next(getattr(at, snake(name)) for at in homes if hasattr(at, snake(name)))
    torch.manual_seed(index)
    made = function(*arguments, **named)
    outputs = list(made) if isinstance(made, tuple) else [made]
    if outputs[0].requires_grad:
        outputs[0].sin().sum().backward()
    return {
        **{f"{index}.output.{at}": output for at, output in enumerate(outputs)},
        **{f"{index}.gradient.{at}": leaf.grad for at, leaf in enumerate(leaves) if leaf.grad is not None},
    }
