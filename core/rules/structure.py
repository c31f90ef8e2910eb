"""Lists a model's exact structure: the paths of its trees and the terms of its linear part."""

from collections.abc import Iterator

import numpy as np

from core.model import Forest, LinearModel, Model, TermKind
from core.model.integrity import SUM_TOLERANCE
from core.rules.clauses import Clause, merge_clauses
from core.rules.render import format_outcome, format_rule
from core.rules.schemas import LinearTerm, TreePath
from core.utils.arrays import Floats, Ints


def list_paths(model: Model, offset: int, limit: int) -> tuple[list[TreePath], int]:
    """Return a page of root-to-leaf paths, tree by tree, and the total number of paths."""
    forest = model.merge_trees()
    if forest is None:
        return [], 0
    leaves = np.flatnonzero(forest.is_leaf)
    page_leaves = leaves[offset : offset + limit]
    trees = np.searchsorted(forest.roots, page_leaves, "right") - 1
    paths = [
        path
        for tree in np.unique(trees).tolist()
        for path in _iterate_paths(model, forest, tree, page_leaves[trees == tree])
    ]
    return paths, len(leaves)


def _iterate_paths(model: Model, forest: Forest, tree: int, leaves: Ints) -> Iterator[TreePath]:
    root = int(forest.roots[tree])
    parent_of_left = {
        left: node for node, left in enumerate(forest.left[root : leaves[-1] + 1].tolist(), root) if left != node
    }
    for leaf in leaves.tolist():
        node, clauses = leaf, []
        while node != root:
            right = node not in parent_of_left
            node = parent_of_left[node - right]
            clauses += _get_branch_clauses(model, forest, node, right)
        conditions = [clause.to_condition(model.schema) for clause in merge_clauses(reversed(clauses))]
        scores, weight = forest.value[leaf], float(forest.weights[tree])
        yield TreePath(
            tree=tree,
            weight=weight,
            text=format_rule(conditions, _describe_leaf(model.classes, scores, weight)),
            conditions=conditions,
            prediction=model.classes[(np.sign(weight or 1) * scores).argmax()] if model.classes else float(scores[0]),
            scores=scores.tolist(),
        )


def _describe_leaf(classes: tuple[str, ...], scores: Floats, weight: float) -> str:
    """Describe a leaf: as its top class if it holds class fractions, and otherwise as its largest score change."""
    if not classes:
        return f"add {weight * scores[0]:.3g}"
    if weight >= 0 and scores.min() >= 0 and abs(scores.sum() - 1) < SUM_TOLERANCE:
        return format_outcome(classes[scores.argmax()])
    changes = weight * (scores - (scores[0] if len(classes) == 2 else np.median(scores)))
    label = len(changes) - 1 - int(abs(changes[::-1]).argmax())
    return f"add {changes[label]:.3g} to {format_outcome(classes[label])}"


def _get_branch_clauses(model: Model, forest: Forest, node: int, right: bool) -> list[Clause]:
    """Return the clauses that are true of the rows that take one branch of `node`."""
    column, threshold = int(forest.feature[node]), float(forest.threshold[node])
    missing = bool(forest.missing_right[node]) == right
    schema_column = model.schema.columns[column]
    if schema_column.kind != "categorical":
        return [Clause(column, ">" if right else "<=", threshold, or_missing=missing)]
    valid_codes = range(len(schema_column.categories))
    if forest.category_bits[node]:
        codes = [code for code in forest.get_right_codes(node) if code in valid_codes]
    elif threshold >= -1:  # a converted forest orders the codes, and an unseen category's is -1
        codes = [code for code in valid_codes if code > threshold]
    else:
        return [Clause(column, "not in" if right else "in", or_missing=missing)]
    return [Clause(column, "in" if right else "not in", codes=tuple(codes), or_missing=missing)]


def list_terms(model: Model, offset: int, limit: int) -> tuple[list[LinearTerm], int]:
    """Return a page of linear terms, starting with the intercept, and the total number of terms."""
    if not (parts := model.get_components(LinearModel)):
        return [], 0
    linear = LinearModel.from_weighted_sum(*zip(*parts, strict=True))
    indices = range(-1, len(linear.column))
    intercept = LinearTerm(kind="intercept", coefficients=linear.intercept.tolist())
    return [
        _describe_term(model, linear, index) if index >= 0 else intercept for index in indices[offset : offset + limit]
    ], len(indices)


def _describe_term(model: Model, linear: LinearModel, index: int) -> LinearTerm:
    column, kind = model.schema.columns[linear.column[index]], TermKind(linear.kind[index])
    fields = {"kind": kind.name.lower(), "column": column.name, "coefficients": linear.coef[index].tolist()}
    if kind == TermKind.CATEGORY:
        fields["category"] = column.categories[int(linear.origin[index])]
    elif kind != TermKind.MISSING:
        numbers = {"origin": linear.origin, "scale": linear.span, "low": linear.low, "high": linear.high}
        fields |= {name: values[index] for name, values in numbers.items() if np.isfinite(values[index])}
    return LinearTerm.model_validate(fields | {"if_missing": 1 if kind == TermKind.MISSING else linear.fill[index]})
