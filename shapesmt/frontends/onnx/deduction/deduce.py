"""The answer for one graph or function: its type variables, and the reasons for each."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import Literal, NamedTuple

from shapesmt.errors import Origin, SpecError, did_you_mean
from shapesmt.frontends.onnx.deduction import typesets
from shapesmt.frontends.onnx.deduction.collecting import Collector
from shapesmt.frontends.onnx.deduction.conflicts import Chains, minimal_conflict
from shapesmt.frontends.onnx.deduction.reasons import Reason, Wording
from shapesmt.frontends.onnx.deduction.sites import Cause, Statement
from shapesmt.frontends.onnx.deduction.solver import Fact, Solution
from shapesmt.frontends.onnx.deduction.subjects import Subject
from shapesmt.frontends.onnx.deduction.typesets import Tie, TypeSet, names_in, tied_to

type Given = Mapping[str, str | Iterable[str]]


class Narrowing(NamedTuple):
    reason: Reason
    leaves: tuple[str, ...]


class Relation(NamedTuple):
    """Type variables that differ, and still have something in common."""

    same: str
    variables: tuple[str, ...]


class Deduction:
    """`inputs`, `outputs`, `attributes` and `intermediates` map names to the keys of `variables`."""

    def __init__(self, subject: Subject, given: Given, *, intermediates: bool) -> None:
        collector = Collector(subject)
        ends, problem, body = collector.collect(), collector.problem, subject.body
        self.file, self.name = subject.places.file, body.name or ""
        self.has_given_dtypes = bool(given)
        self._problem, self._wording = problem, Wording(subject, problem)
        # Older models list their weights among their inputs.
        inputs = {
            v.name or "": x for v, x in zip(body.inputs, ends.inputs, strict=True) if not v.is_initializer()
        }
        outputs = {v.name or "": x for v, x in zip(body.outputs, ends.outputs, strict=True)}
        others = self._other_values({*ends.outputs, *inputs.values()}) if intermediates or given else {}
        attributes = {f"@{name}": variable for name, variable in problem.attributes.items()}
        facts = [*self._given(given, {**others, **attributes, **outputs, **inputs}), *problem.facts]
        self._solution = Solution(len(problem.names), facts)

        self._members: dict[str, list[int]] = {}
        self._class_names: dict[tuple[int, int], str] = {}
        self.inputs, self.outputs = self._named(inputs), self._named(outputs)
        self.attributes = self._named(problem.attributes)
        self.intermediates = self._named(others if intermediates else {})
        self.variables = {name: names_in(self._types(name)) for name in self._members}

        conflict: list[Fact[Cause]] = []
        if not self._solution.is_consistent:
            conflict = minimal_conflict(len(problem.names), facts)
        elif not self._solution.allows(problem.claims):
            conflict = minimal_conflict(len(problem.names), [*problem.claims, *problem.facts])
        self.conflict = self._reasons(conflict)
        self.undecided = [self._wording.reason(site, message) for site, message in problem.gaps]

    @property
    def verdict(self) -> Literal["proved", "refuted", "conflict", "unknown"]:
        if self.conflict:
            return "refuted" if self._solution.is_consistent else "conflict"
        return "unknown" if self.undecided else "proved"

    def variable_of(self, name: str) -> str:
        """Takes the name of a value, of a type variable, or of an attribute after `@`."""
        if name in self._by_name:
            return self._by_name[name]
        raise SpecError(f"`{name}` is not among the deduced values{did_you_mean(name, self._by_name)}")

    def dtypes_of(self, name: str) -> tuple[str, ...]:
        return self.variables[self.variable_of(name)]

    def narrowings(self, name: str) -> list[Narrowing]:
        """Each node that took dtypes away, in the order of the graph."""
        steps = self._solution.narrowings(self._members[self.variable_of(name)][0])
        return [Narrowing(self._wording.of_limit(fact), names_in(left)) for fact, left in steps]

    def ties(self, name: str) -> list[Reason]:
        """The nodes through which the values of a type variable come to share it."""
        first, *rest = self._members[self.variable_of(name)]
        is_direct = len(set(map(self._solution.classes.root, [first, *rest]))) == 1
        chain = self._chains.between(first, rest, Tie.TYPE if is_direct else Tie.DTYPE) if rest else []
        return self._reasons([fact._replace(types=typesets.ANY) for fact in chain])

    @cached_property
    def relations(self) -> list[Relation]:
        """Those that their sets of dtypes, or a closer relation, do not already imply."""
        classes, relations = self._solution.classes, []
        roots = {name: classes.roots(members[0]) for name, members in self._members.items()}
        for layer, tie in enumerate(classes.ties[1:], 1):
            related = defaultdict[int, list[str]](list)
            for name in roots:
                related[roots[name][layer]].append(name)
            for names in related.values():
                types = self._types(names[0])
                is_fixed = not types & ~tied_to(types & -types, tie)
                if not is_fixed and len({roots[name][layer - 1] for name in names}) > 1:
                    relations.append(Relation(Tie(tie).name.lower(), tuple(names)))
        return relations

    @cached_property
    def _chains(self) -> Chains[Cause]:
        return Chains(self._problem.facts)

    @cached_property
    def _by_name(self) -> dict[str, str]:
        attributes = {f"@{name}": variable for name, variable in self.attributes.items()}
        return (
            {name: name for name in self.variables}
            | attributes
            | self.intermediates
            | self.outputs
            | self.inputs
        )

    def _types(self, name: str) -> TypeSet:
        return self._solution.types_of(self._members[name][0])

    def _named(self, values: Mapping[str, int | None]) -> dict[str, str]:
        named = {}
        for value, variable in values.items():
            if variable is not None:
                key = self._solution.class_of(variable)
                named[value] = self._class_names.setdefault(key, f"T{len(self._class_names)}")
                self._members.setdefault(named[value], []).append(variable)
        return named

    def _other_values(self, shown: set[int | None]) -> dict[str, int]:
        shown |= set(self._problem.attributes.values())
        values: dict[str, int] = {}
        for variable, (path, name) in enumerate(self._problem.names):
            if variable not in shown:
                # Nothing keeps two nodes from having one name, and so their graphs from having one path.
                is_taken = not name or path + name in values
                values[f"{path}{name}#{variable}" if is_taken else path + name] = variable
        return values

    def _given(self, given: Given, values: Mapping[str, int | None]) -> Iterable[Fact[Cause]]:
        for name, choice in given.items():
            if (variable := values.get(name)) is None:
                raise SpecError(
                    f"there is no value `{name}`{did_you_mean(str(name), values)}", Origin(self.file)
                )
            dtypes = [*choice] if isinstance(choice, Iterable) and not isinstance(choice, str) else [choice]
            for dtype in dtypes:
                if dtype not in typesets.BY_NAME:
                    cause = (
                        f"{dtype!r} is not the name of a dtype{did_you_mean(str(dtype), typesets.BY_NAME)}"
                    )
                    raise SpecError(cause, Origin(self.file))
            yield Fact(Statement("given"), [variable], typesets.named(dtypes))

    def _reasons(self, facts: Sequence[Fact[Cause]]) -> list[Reason]:
        return [self._wording.of_facts([*group]) for _, group in groupby(facts, lambda fact: fact.cause)]
