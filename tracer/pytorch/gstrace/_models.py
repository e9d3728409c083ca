"""Names modules and parameters as named_modules() of the outermost module does, less its wrappers.

Only weak references and ids are kept. Nothing is stored on the user's objects, and none of their methods is called.
Any thread may be building modules, so a shared table is copied before it is walked.
"""

import functools
import itertools
import weakref
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn
from torch._guards import _TLS as compiler_state

from gstrace import _distributed, _native, _patch, _sites

StateRow = tuple[int, str, int, Any]
Place = tuple[int, str, bool]  # a parameter's module, its name there, and whether it is tied
Description = tuple[list[tuple[int, str, bool, bool, float]], bool, bool, bool]  # as native/optimizers.c reads it

_WRAPPED_CHILD = {
    "DistributedDataParallel": "module",
    "DataParallel": "module",
    "FullyShardedDataParallel": "_fsdp_wrapped_module",
    "OptimizedModule": "_orig_mod",
    "ActivationWrapper": "_checkpoint_wrapped_module",
    "DeepSpeedEngine": "module",
    "_BaseDataParallel": "module",
    "Float16Module": "module",
    "_FabricModule": "_forward_module",
}


@dataclass
class _Model:
    root: "weakref.ref[nn.Module]"
    has_run: bool
    members: list[tuple["weakref.ref[nn.Module]", int]] = field(default_factory=list)
    parameters: dict[int, Place] = field(default_factory=dict)


_models: dict[str, _Model] = {}
_ids: dict[int, tuple["weakref.ref[nn.Module]", int]] = {}
_parents: dict[int, list["weakref.ref[nn.Module]"]] = {}
_masters: dict[int, int] = {}  # the id of each one's working copy
_used_in_fp16: set[int] = set()  # ids of parameters
_prune_at = 4096


def _own(module: nn.Module, table: str) -> list[tuple[str, Any]]:
    """Its children, parameters or buffers."""
    return [(name, value) for name, value in list(vars(module).get(table, {}).items()) if value is not None]


def _prune() -> None:
    global _prune_at
    for key, entry in _ids.copy().items():
        if entry[0]() is None and _ids.get(key) is entry:
            _ids.pop(key, None)
    for key, parents in _parents.copy().items():
        if all(parent() is None for parent in parents) and _parents.get(key) is parents:
            _parents.pop(key, None)
    _prune_at = max(_prune_at, 2 * (len(_ids) + len(_parents)))


def _parents_of(module: nn.Module) -> list[nn.Module]:
    return [parent for reference in _parents.get(id(module), ()) if (parent := reference()) is not None]


def _note_child(parent: nn.Module, child: nn.Module) -> None:
    if getattr(compiler_state, "compile_context", None) is not None:  # a graph adopts it, under a name of its own
        _set_id(child, 0)
        return
    others = [other for other in _parents_of(child) if other is not parent]
    _parents[id(child)] = [weakref.ref(each) for each in (*others, parent)]
    if len(_ids) + len(_parents) > _prune_at:
        _prune()


def note_children(parent: nn.Module) -> None:
    for _, child in _own(parent, "_modules"):
        _note_child(parent, child)


@_patch.handler("the making of models", role=_native.ON_ANY_THREAD)
def _new_child(args: _patch.Args, kwargs: _patch.Kwargs) -> _patch.Handling:
    parent, _, child = args
    if child is not None:
        _note_child(parent, child)
    yield from ()


@_patch.handler("copies of modules", role=_native.ON_ANY_THREAD)
def _set_state(args: _patch.Args, kwargs: _patch.Kwargs) -> _patch.Handling:
    yield None
    note_children(args[0])


def _members(top: nn.Module) -> list[nn.Module]:
    return [module for _, module in _walk(top, "", set())]


def _parameters_in(top: nn.Module) -> list[Any]:
    return list({id(value): value for module in _members(top) for _, value in _own(module, "_parameters")}.values())


def _outermost(module: nn.Module, seen: frozenset[int] = frozenset()) -> nn.Module:
    parents = [parent for parent in _parents_of(module) if id(parent) not in seen]
    holders = [parent for parent in parents if any(child is module for _, child in _own(parent, "_modules"))]
    tops = [_outermost(holder, seen | {id(module)}) for holder in holders]
    return max(tops, key=lambda top: len(_members(top))) if len(tops) > 1 else tops[0] if tops else module


def _wrapped(module: nn.Module) -> nn.Module | None:
    names = (_WRAPPED_CHILD.get(cls.__name__) for cls in type(module).__mro__ if _sites.is_library_class(cls))
    name = next(filter(None, names), None)
    return dict(_own(module, "_modules")).get(name) if name else None


def _unwrapped(module: nn.Module) -> nn.Module:
    inner = _wrapped(module)
    return module if inner is None else _unwrapped(inner)


def _walk(module: nn.Module, name: str, seen: set[int]) -> Iterator[tuple[str, nn.Module]]:
    if id(module) in seen:
        return
    seen.add(id(module))
    yield name, module
    inner = _wrapped(module)
    for key, child in _own(module, "_modules"):
        yield from _walk(child, name if child is inner else f"{name}.{key}" if name else key, seen)


def _set_id(module: nn.Module, number: int) -> None:
    forget = functools.partial(_native.set_module, id(module), _native.NONE)
    _ids[id(module)] = weakref.ref(module, forget), number
    _native.set_module(id(module), number)
    if len(_ids) + len(_parents) > _prune_at:
        _prune()


def _alive() -> dict[str, _Model]:
    for name in [name for name, model in _models.items() if model.root() is None]:
        del _models[name]
    return _models


def _name_for(root: nn.Module) -> str:
    base, taken = _sites.text(type(root).__name__.removeprefix("FSDP")), _alive()
    names = itertools.chain([base], (f"{base}#{number}" for number in itertools.count(2)))
    return next(name for name in names if name not in taken or taken[name].root() is root)


def _reading(module: nn.Module, parameters: dict[str, Any], is_library_leaf: bool) -> int:
    """A module_reading of native/limit.h."""
    if issubclass(type(module), nn.Embedding | nn.EmbeddingBag):
        return _native.READS_ROWS if vars(module).get("sparse") is True else _native.READS_UNKNOWN
    return _native.READS_ALL if is_library_leaf and parameters else _native.READS_UNKNOWN


def _register(top: nn.Module, has_run: bool) -> None:
    root = _unwrapped(top)
    title, model = _name_for(root), _Model(weakref.ref(root), has_run)
    for name, module in _walk(top, "", set()):
        real = _unwrapped(module)
        own = dict(_own(real, "_parameters"))
        is_library_leaf = not _own(real, "_modules") and _sites.is_library_class(type(real))
        names = title, _sites.text(name), _sites.text(type(real).__name__), _sites.definition_of(type(real))
        number = _native.name_module(*names, bool(own), is_library_leaf, _reading(real, own, is_library_leaf))
        _set_id(module, number)
        if module is real:
            model.members.append((weakref.ref(module), number))
            for key, parameter in own.items():
                first = model.parameters.get(id(parameter))
                model.parameters[id(parameter)] = (*first[:2], True) if first else (number, _sites.text(key), False)
    _models.pop(title, None)
    _models[title] = model
    if state := _state_of(model):
        _native.describe_again()
        _native.add_model(state)


def _borrows_from_a_running_model(top: nn.Module) -> bool:
    """As a slice of a Sequential does."""
    children = {id(child) for _, child in _own(top, "_modules")}
    running = (model for model in _alive().values() if model.has_run and model.root() is not _unwrapped(top))
    inside = ({id(member()) for member, _ in model.members[1:]} for model in running)
    return bool(children) and any(children <= members for members in inside)


def name_module(module: nn.Module, caller: int) -> None:
    """For a module that is called for the first time."""
    top = _outermost(module)
    is_throwaway = top is module and caller and not _parameters_in(module)
    if not is_throwaway and not _borrows_from_a_running_model(top):
        _register(top, has_run=True)
    known = _ids.get(id(module))
    if not known or known[0]() is not module:
        _set_id(module, 0)


def places() -> dict[int, Place]:
    return {key: place for model in _alive().values() for key, place in model.parameters.items()}


def live_places() -> dict[int, int]:
    """Each parameter's module, as the models are now. Pruning gives a module new parameters."""
    members = ((each(), number) for model in _alive().values() for each, number in model.members)
    return {
        id(value): number
        for module, number in members
        if module is not None
        for _, value in _own(module, "_parameters")
    }


def _all_tops() -> list[nn.Module]:
    references = itertools.chain.from_iterable(_parents.copy().values())
    parents = {id(parent): parent for reference in references if (parent := reference()) is not None}
    roots = [root for model in _alive().values() if (root := model.root()) is not None]
    return list(
        {id(top): top for top in (*roots, *(_outermost(p) for p in parents.values() if id(p) not in _parents))}.values()
    )


def _register_owners(wanted: set[int]) -> None:
    """Of parameters whose model has not been seen to run: it is compiled, or has been given new parameters."""
    for top in _all_tops():
        owned = wanted.intersection(map(id, _parameters_in(top)))
        if owned:
            wanted -= owned
            _register(top, has_run=False)


def register_holder(is_wanted: Callable[[Any], bool]) -> None:
    _register_owners({id(each) for top in _all_tops() for each in _parameters_in(top) if is_wanted(each)})


def describe_parameters(parameters: list[Any], shares: list[float | None]) -> Description:
    keys = [_masters.get(id(parameter), id(parameter)) for parameter in parameters]
    known = places()
    if unknown := set(keys) - known.keys():
        _register_owners(unknown)
        known = places()
    sharded = any(share is not None for share in shares)
    whole = _distributed.share_of_replica() if sharded else 1.0
    rows = [
        (*known.get(key, (0, f"parameter.{index}", False)), key in _used_in_fp16, whole if share is None else share)
        for index, (key, share) in enumerate(zip(keys, shares, strict=True))
    ]
    hooked = any(p._backward_hooks or p._post_accumulate_grad_hooks for p in parameters)
    return rows, sharded, hooked, not any(parameter.requires_grad for parameter in parameters)


def _types_given_by(node: Any) -> set[torch.dtype]:
    return {output.dtype for output in getattr(node, "_input_metadata", ())}


def note_fp16_uses(roots: list[Any]) -> tuple[set[torch.dtype], set[torch.dtype]]:
    """Finds the parameters that a graph casts to fp16. Their own modules may give fp32, or never be called.

    Gives the types of all the graph's values, and those in which it uses parameters that it casts. A cast that is
    undone at once only rounds the weight.
    """
    before, seen, dtypes, of_weights = len(_used_in_fp16), set(), set(), set()
    pending: list[tuple[Any, torch.dtype | None, bool]] = [
        (root.grad_fn, None, False) for root in roots if root.grad_fn is not None
    ]
    while pending:
        node, used_as, is_cast = each = pending.pop()
        if each in seen:
            continue
        seen.add(each)
        sources = [source for source, _ in node.next_functions]
        if used_as and type(node).__name__ == "AccumulateGrad":
            of_weights.add(used_as)
            if is_cast:
                _used_in_fp16.add(id(node.variable))
        is_copy = type(node).__name__ == "ToCopyBackward0"
        outputs = _types_given_by(node) if is_copy or not _native.sees_all_layers() else set()
        dtypes |= outputs
        used_as = None if len(sources) != 1 else used_as or (next(iter(outputs), None) if is_copy else None)
        is_cast = len(sources) == 1 and (is_cast or (is_copy and torch.float16 in outputs))
        pending += [(source, used_as, is_cast) for source in sources if source is not None]
    if len(_used_in_fp16) > before:
        _native.describe_again()
    return dtypes, of_weights


def working_copies(masters: list[Any]) -> list[Any]:
    """The 16-bit parameters of the model that these belong to, if they are in no model that runs."""
    running = [model for model in _alive().values() if model.has_run]
    if has_run(masters) or any(master.element_size() == 2 for master in masters):
        return []
    size = sum(master.numel() for master in masters)
    for model in running:
        root = model.root()
        copies = (
            [parameter for parameter in _parameters_in(root) if parameter.requires_grad] if root is not None else []
        )
        if sum(copy.numel() for copy in copies) == size and any(copy.element_size() == 2 for copy in copies):
            if len(copies) == len(masters):
                _masters.update(zip(map(id, masters), map(id, copies), strict=True))
            return copies
    return []


def _stored_weights(module: nn.Module) -> list[tuple[str, Any]]:
    """Not those computed for one pass, as for a task in meta-learning. FSDP's are views of a stored one."""
    own = _own(module, "_parameters")
    return [(name, each) for name, each in own if each.is_leaf or (each._base is not None and each._base.is_leaf)]


def _state_of(model: _Model) -> list[StateRow]:
    rows: list[StateRow] = []
    for reference, number in model.members:
        if (module := reference()) is not None:
            tables = {_native.ROLE_WEIGHT: _stored_weights(module), _native.ROLE_BUFFER: _own(module, "_buffers")}
            for role, table in tables.items():
                rows += [(number, name, role, _distributed.local_part(tensor)) for name, tensor in table]
    return rows


def members() -> list[nn.Module]:
    return [module for model in _alive().values() for each, _ in model.members if (module := each()) is not None]


def wrappers() -> list[nn.Module]:
    roots = [root for model in _alive().values() if (root := model.root()) is not None]
    return [module for root in roots for module in _members(_outermost(root)) if _wrapped(module) is not None]


def list_state() -> list[StateRow]:
    return [row for model in _alive().values() for row in _state_of(model)]


def list_optimizer_state(parameters: list[Any], state: Mapping[Any, Any]) -> list[StateRow]:
    known, rows = places(), []
    for index, parameter in enumerate(parameters):
        number, name, _ = known.get(_masters.get(id(parameter), id(parameter)), (0, f"parameter.{index}", False))
        if not number:
            rows.append((0, name, _native.ROLE_WEIGHT, parameter))
        own = state.get(parameter) if isinstance(state, Mapping) else None
        for key, value in own.items() if isinstance(own, dict) else ():
            if isinstance(value, torch.Tensor) and key != "step":
                rows.append((number, f"{name}.{key}", _native.ROLE_OPTIMIZER, value))
    return rows


def forget_run() -> None:
    for address in _ids.copy():
        _native.set_module(address, _native.NONE)
    for table in (_ids, _models, _masters, _used_in_fp16):
        table.clear()


def _models_with(parameters: list[Any]) -> Iterator[_Model]:
    return (model for model in _alive().values() if not model.parameters.keys().isdisjoint(map(id, parameters)))


def parameters_beside(parameters: list[Any]) -> list[Any]:
    """All of the models that have any of these."""
    roots = (model.root() for model in _models_with(parameters))
    return [each for root in roots if root is not None for each in _parameters_in(root)]


def has_run(parameters: list[Any]) -> bool:
    """Whether any of them is in a model that has."""
    return any(model.has_run for model in _models_with(parameters))


def install() -> None:
    def registered(parent: nn.Module, name: str, child: nn.Module | None) -> None:
        """Does nothing that dynamo could trace. Its handler does the work."""

    _patch.hook(registered, _new_child)
    # Registering it would use up an id, and so change those of the script's hooks, which are saved with a model.
    hooks = nn.modules.module._global_module_registration_hooks
    hooks[-1] = _patch.relay(registered) if _patch.NEEDS_RELAYS else registered
    _patch.patch(nn.Module, "__setstate__", _set_state)
