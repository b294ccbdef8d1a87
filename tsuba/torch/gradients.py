"""Gives an operation its backward pass, which is an operation too, so that `torch.compile` can trace around it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from inspect import Parameter, Signature
from typing import Any, get_args, get_origin

import torch

from tsuba.diagnostics import TsubaError
from tsuba.torch.derivatives.kinds import Kept, Recorded
from tsuba.torch.recording import recorder, replay
from tsuba.torch.registration import UNDECLARED_WRITE, Function, register, shares_memory, unused_name
from tsuba.torch.signatures import OPTIONAL_TENSOR, Described, signature_of

_OUTPUT = "output"
_TENSORS = (torch.Tensor, OPTIONAL_TENSOR)


def register_with_backward(
    name: str, forward: Described, fake: Function | None, backward: Function, saves: Sequence[str]
) -> Any:
    """`saves` names the last of the tensors that `forward` returns, which only `backward` gets."""
    gradient = _Gradient(name, forward, backward, saves)
    if not saves and not forward.writes:
        operation = register(name, *forward, fake, UNDECLARED_WRITE)
        operation.register_autograd(partial(replay, name), setup_context=gradient.set_up)
    else:
        count = gradient.output_count

        def only_outputs(function: Function) -> Function:
            return lambda *arguments, **named: _joined(_split(function(*arguments, **named))[:count])

        kind = tuple.__class_getitem__((torch.Tensor,) * count) if count > 1 else torch.Tensor if count else None
        shown = Described(only_outputs(forward.body), forward.signature.replace(return_annotation=kind), forward.writes)
        # Without a gradient nothing is saved, so that takes a second operation, which returns everything.
        body = torch.no_grad()(forward.body)  # Otherwise its calls of routines would take their slow path.
        whole = register(unused_name(f"{name}_saving"), *forward._replace(body=body), fake, UNDECLARED_WRITE)
        operation = register(name, *shown, fake and only_outputs(fake), UNDECLARED_WRITE, gradient.recorded(whole))
    gradient.register()
    return operation


def _split(result: Any) -> tuple[Any, ...]:
    return () if result is None else tuple(result) if isinstance(result, tuple | list) else (result,)


def _joined(tensors: tuple[Any, ...]) -> Any:
    return tensors if len(tensors) > 1 else tensors[0] if tensors else None


def _holds_tensors(kind: object) -> bool:
    return kind is torch.Tensor or any(map(_holds_tensors, get_args(kind)))


def _count_outputs(name: str, forward: Described, saves: Sequence[str]) -> int:
    returned, parameters = forward.signature.return_annotation, forward.signature.parameters
    results = get_args(returned) if get_origin(returned) is tuple else () if returned is None else (returned,)
    kinds = [parameter.annotation for parameter in parameters.values()]
    if any(kind not in _TENSORS and _holds_tensors(kind) for kind in kinds) or set(results) - {torch.Tensor}:
        message = f"A `backward` needs `{name}` to return a tensor or a tuple of them, and to take no list of tensors."
        raise TsubaError("type-mismatch", f"{message} The operation's own `register_autograd` takes any.")
    for key in forward.writes:
        if key not in parameters or parameters[key].annotation is not torch.Tensor:
            message = f"With a `backward`, `{name}` can write only a parameter that is always a tensor"
            raise TsubaError("type-mismatch", f"{message}, and `{key}` is none.")
    if len(results) < len(saves) + (not forward.writes):
        message = f"`{name}` returns {len(results)} tensors and saves {len(saves)}, so it has no output."
        way = "Return the outputs and then what is saved, as the annotation must say, or give `writes=`."
        raise TsubaError("type-mismatch", f"{message} {way}")
    return len(results) - len(saves)


class _Gradient:
    """What `backward` asks for, and how a call keeps that for it."""

    def __init__(self, name: str, forward: Described, backward: Function, saves: Sequence[str]) -> None:
        self.output_count = _count_outputs(name, forward, saves)
        self._name, self._signature, self._backward, self._saves = name, forward.signature, backward, saves
        parameters = forward.signature.parameters
        self._writes = [key for key in parameters if key in forward.writes]
        self._differentiable = [key for key, parameter in parameters.items() if parameter.annotation in _TENSORS]
        self._gradient_count = self.output_count + len(self._writes)
        self._kinds = {key: parameter.annotation for key, parameter in parameters.items() if key not in self._writes}
        for key in [*saves, *(f"new_{key}" for key in self._writes)]:
            if not isinstance(key, str) or not key.isidentifier() or key in (*self._kinds, *parameters, _OUTPUT):
                raise TsubaError("type-mismatch", f"`{name}` cannot save a tensor as {key!r}. Choose an unused name.")
            self._kinds[key] = torch.Tensor
        asked = self._asked()
        self._wanted = [key for key in asked if key in self._kinds]
        self._keeps_output = len(self._wanted) < len(asked)

    def _asked(self) -> list[str]:
        declared = list(signature_of(self._backward, "backward").parameters.values())
        known = [*self._kinds, *[_OUTPUT] * bool(self.output_count)]
        asked = [
            parameter.name
            for parameter in declared[self._gradient_count :]
            if parameter.name in (*known, *self._writes) or parameter.default is parameter.empty
        ]
        if overwritten := next((key for key in asked if key in self._writes), None):
            message = f"`backward` of `{self._name}` takes `{overwritten}`, which the operation overwrites."
            way = f"Take `new_{overwritten}` for its new value, or return a copy of the old and name that in `saves`."
            raise TsubaError("autograd", f"{message} {way}")
        if len(declared) < self._gradient_count or declared[0].name == "ctx" or not set(known).issuperset(asked):
            message = f"`backward` of `{self._name}` takes ({', '.join(parameter.name for parameter in declared)})."
            first = f"each of {self.output_count} outputs" + "".join(f" and for `{key}`" for key in self._writes)
            options = ", ".join(f"`{option}`" for option in known)
            raise TsubaError("type-mismatch", f"{message} It must take a gradient for {first}, then any of {options}.")
        return asked

    # The backward pass

    def register(self) -> None:
        labelled = [(f"gradient_of_{at}", torch.Tensor) for at in range(self._gradient_count)]
        labelled += [(key, self._kinds[key]) for key in self._wanted]
        labelled += [(f"output_of_{at}", torch.Tensor) for at in range(self.output_count * self._keeps_output)]
        parameters = [Parameter(label, Parameter.POSITIONAL_OR_KEYWORD, annotation=kind) for label, kind in labelled]
        signature = Signature(parameters, return_annotation=list[torch.Tensor])
        way = "A backward pass writes only tensors that it has made."
        self._operation = register(unused_name(f"{self._name}_backward"), self._run, signature, (), None, way)

    def _run(self, *values: Any) -> list[Any]:
        gradients, rest = values[: self._gradient_count], values[self._gradient_count :]
        named = dict(zip(self._wanted, rest, strict=False))
        if self._keeps_output:
            is_tuple = get_origin(self._signature.return_annotation) is tuple and not self._saves
            named[_OUTPUT] = rest[len(named) :] if is_tuple else _joined(rest[len(named) :])
        results: list[Any] = []
        for gradient in self._checked(self._backward(*(gradient.contiguous() for gradient in gradients), **named)):
            # An operation may return only new tensors. No gradient has the type `bool`, so that stands for None.
            if gradient is None:
                results.append(values[0].new_empty(0, dtype=torch.bool))
            else:
                results.append(gradient.clone() if shares_memory(gradient, [values, results]) else gradient)
        return results

    def _checked(self, result: Any) -> list[Any]:
        given, parameters = list(result) if isinstance(result, tuple | list) else [result], self._signature.parameters
        if len(given) == len(parameters):
            given = [gradient for key, gradient in zip(parameters, given, strict=True) if key in self._differentiable]
        if (
            result is None
            or len(given) != len(self._differentiable)
            or not all(isinstance(gradient, OPTIONAL_TENSOR) for gradient in given)
        ):
            names = ", ".join(f"`{key}`" for key in self._differentiable)
            got = ", ".join(type(gradient).__name__ for gradient in given)
            message = f"`backward` of `{self._name}` returns a gradient or None for each of {names}, and gave {got}."
            raise TsubaError("autograd", message)
        return given

    # The forward pass

    def _keep(self, given: Mapping[str, Any], outputs: Sequence[Any]) -> Kept:
        values = [*(given[key] for key in self._wanted), *(outputs if self._keeps_output else ())]
        others = [None if isinstance(value, torch.Tensor) else value for value in values]

        def gradients_of(*tensors: Any) -> list[Any]:
            gradients, saved = tensors[: self._gradient_count], tensors[self._gradient_count :]
            kept = (other if tensor is None else tensor for tensor, other in zip(saved, others, strict=True))
            results = zip(self._differentiable, self._operation(*gradients, *kept), strict=True)
            found = {key: gradient for key, gradient in results if gradient.dtype is not torch.bool}
            return [found.get(key) for key in self._signature.parameters]

        return [value if isinstance(value, torch.Tensor) else None for value in values], gradients_of

    def set_up(self, ctx: Any, inputs: Any, output: Any, keyword_only_inputs: Any = None) -> None:
        """For `register_autograd`, which suits an operation that neither saves nor writes."""
        given = dict(zip(self._signature.parameters, inputs, strict=False)) | (keyword_only_inputs or {})
        tensors, ctx.gradients_of = self._keep(given, _split(output))
        ctx.save_for_backward(*tensors)

    def recorded(self, whole: Function) -> Function:
        """What a call becomes when it needs a gradient. `whole` gives the outputs and then the saved tensors."""
        names = list(self._signature.parameters)

        def record(*inputs: Any) -> Recorded:
            given = dict(zip(names, inputs, strict=True))
            # `torch.compile` would take a write under `no_grad` for one that is no part of the graph.
            with torch.enable_grad(), torch._C._AutoDispatchBelowAutograd():
                results = _split(whole(**given))
            outputs, written = results[: self.output_count], [given[key] for key in self._writes]
            given |= zip(self._saves, results[self.output_count :], strict=True)
            given |= {f"new_{key}": given[key] for key in self._writes}
            return (*outputs, *written), *self._keep(given, outputs)

        node = recorder(self._name, record, [names.index(key) for key in self._writes])

        def call(*arguments: Any, **named: Any) -> Any:
            bound = self._signature.bind(*arguments, **named)
            bound.apply_defaults()
            for key in self._writes:
                self._check_written(key, bound.arguments)
            return _joined(node(*bound.arguments.values())[: self.output_count])

        return call

    def _check_written(self, key: str, given: Mapping[str, Any]) -> None:
        """PyTorch would refuse some of these only after the write, and would not notice the last."""
        tensor, message = given[key], f"`{self._name}` writes its argument `{key}`"
        if tensor.is_leaf and tensor.requires_grad:
            way = "Pass a clone of it, or call the operation under `torch.no_grad()`."
            raise TsubaError("autograd", f"{message}, and got a leaf that requires a gradient. {way}")
        if tensor._is_view():
            way = "Pass the whole tensor, or a clone of the view."
            raise TsubaError("autograd", f"{message}, and got a view, through which autograd cannot follow it. {way}")
        for other in (*self._wanted, *self._writes):
            if other != key and shares_memory(tensor, [given.get(other)]):
                way = "Pass a clone for one of them."
                raise TsubaError("autograd", f"{message}, and so overwrites `{other}`, which autograd needs. {way}")
