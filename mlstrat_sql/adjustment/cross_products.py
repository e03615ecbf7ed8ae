"""All that a linear fit needs of the units: a small matrix for each arm and fold."""

from collections import defaultdict

import numpy as np

from mlstrat_sql.adjustment.workspace import Workspace
from mlstrat_sql.arrays import Floats
from mlstrat_sql.errors import InputError

MOST_CELLS_ON_CLIENT = 50_000_000
FEW_FEATURES = 100  # Up to here, an engine sums the products however few the rows.
MOST_FEATURES_IN_ENGINE = 300
PRODUCTS_PER_QUERY = 500


# By arm and fold, a matrix whose columns have the cross-products of the macros' `fit_rows`.
Cells = dict[tuple[int, int], Floats]


def is_fetched(workspace: Workspace, width: int) -> bool:
    """Products grow with the square of the width, so a wide table's rows are cheaper to move."""
    units = workspace.units
    if units * width <= MOST_CELLS_ON_CLIENT:
        return workspace.is_local or width > FEW_FEATURES
    if width > MOST_FEATURES_IN_ENGINE:
        raise InputError(
            f"The covariates make {width:,} columns, and on {units:,} units a linear method takes "
            f"at most {max(MOST_FEATURES_IN_ENGINE, MOST_CELLS_ON_CLIENT // units):,}. Use fewer, "
            "or the method mlrate, which learns from a sample."
        )
    return False


def from_rows(workspace: Workspace, units: str, width: int) -> Cells:
    rows = workspace.query("learned_fit_rows", units, width, workspace.blocks > 1)
    cells = {}
    for key, cell in rows.partition_by("arm", "fold", include_key=False, as_dict=True).items():
        matrix = cell.to_numpy()
        cells[key[0], key[1]] = _root(matrix.T @ matrix) if cell.height > cell.width else matrix
    return cells


def from_sums(workspace: Workspace, units: str, width: int) -> Cells:
    size = width + 4
    upper = np.triu_indices(size)
    pairs = np.transpose(upper).tolist()
    sums: dict[tuple[int, int], list[float]] = defaultdict(list)
    for start in range(0, len(pairs), PRODUCTS_PER_QUERY):
        batch = pairs[start : start + PRODUCTS_PER_QUERY]
        rows = workspace.query("learned_cross_products", units, width, workspace.blocks > 1, batch)
        for arm, fold, *products in rows.iter_rows():
            sums[arm, fold] += products
    cells = {}
    for key, values in sums.items():
        matrix = np.zeros((size, size))
        matrix[upper] = matrix[upper[::-1]] = values
        cells[key] = _root(matrix)
    return cells


def _root(products: Floats) -> Floats:
    """A square matrix with these cross-products. Scaling keeps small columns from being lost."""
    norms = np.sqrt(np.diag(products))
    scales = np.where(norms > 0, norms, 1)
    values, vectors = np.linalg.eigh(products / np.outer(scales, scales))
    return np.asarray(np.sqrt(np.where(values > 1e-13, values, 0))[:, None] * vectors.T * norms)
