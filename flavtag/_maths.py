"""Small tools for kernels. Vectors and matrices are tuples, which stay in registers."""

import math

import numpy as np

from flavtag._jit import Array, Row, helper, inline

type Vector = tuple[float, float, float]
type FourVector = tuple[float, float, float, float]  # px, py, pz, energy
type Symmetric = tuple[float, float, float, float, float, float]  # xx, xy, yy, xz, yz, zz

AT_REST: FourVector = (0.0, 0.0, 0.0, 0.0)


@inline
def position(vertex: Row) -> Vector:
    return vertex.x, vertex.y, vertex.z


@inline
def momentum(particle: Row) -> Vector:
    return particle.px, particle.py, particle.pz


@inline
def flight(vertex: Row, origin: Row) -> Vector:
    """The vector from `origin` to `vertex`."""
    return vertex.x - origin.x, vertex.y - origin.y, vertex.z - origin.z


@inline
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def norm(a: Vector) -> float:
    return math.sqrt(dot(a, a))


@inline
def shifted(a: Vector, scale: float, b: Vector) -> Vector:
    """a + scale * b."""
    return a[0] + scale * b[0], a[1] + scale * b[1], a[2] + scale * b[2]


@inline
def perpendicular(a: Vector, direction: Vector) -> Vector:
    """The part of `a` at right angles to a unit vector."""
    return shifted(a, -dot(a, direction), direction)


@inline
def unit(a: Vector) -> Vector:
    """The direction of `a`, or +z for a null vector."""
    length = norm(a)
    if length == 0.0:
        return 0.0, 0.0, 1.0
    return shifted((0.0, 0.0, 0.0), 1.0 / length, a)


@helper
def angle(a: Vector, b: Vector) -> float:
    """The opening angle, exact also where it is tiny."""
    return math.atan2(norm(cross(a, b)), dot(a, b))


@inline
def plus(total: FourVector, particle: Row) -> FourVector:
    px, py, pz, energy = total
    return px + particle.px, py + particle.py, pz + particle.pz, energy + particle.energy


@helper
def summed(particles: Array, members: Array) -> FourVector:
    total = AT_REST
    for k in range(len(members)):
        total = plus(total, particles[members[k]])
    return total


@inline
def spatial(p4: FourVector) -> Vector:
    return p4[0], p4[1], p4[2]


@inline
def mass(p4: FourVector) -> float:
    squared = p4[3] * p4[3] - dot(spatial(p4), spatial(p4))
    return math.sqrt(squared) if squared > 0.0 else 0.0


@inline
def rapidity(p4: FourVector) -> float:
    px, py, pz, energy = p4
    # From the transverse mass, which stays above zero when rounding puts the energy below |pz|.
    return math.asinh(pz / math.sqrt(max((energy - pz) * (energy + pz), px * px + py * py)))


@inline
def covariance(vertex: Row) -> Symmetric:
    c = vertex.cov
    return c[0], c[1], c[2], c[3], c[4], c[5]


@inline
def times(m: Symmetric, a: Vector) -> Vector:
    return dot((m[0], m[1], m[3]), a), dot((m[1], m[2], m[4]), a), dot((m[3], m[4], m[5]), a)


@inline
def variance_along(vertex: Row, direction: Vector) -> float:
    return dot(direction, times(covariance(vertex), direction))


@inline
def inverse(m: Symmetric) -> tuple[Symmetric, bool]:
    """The inverse, and whether the matrix is safely positive definite."""
    xx, xy, yy, xz, yz, zz = m
    a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
    minor = xx * yy - xy * xy
    determinant = xx * a + xy * b + xz * c
    r = 1.0 / determinant
    result = (a * r, b * r, (xx * zz - xz * xz) * r, c * r, (xy * xz - xx * yz) * r, minor * r)
    return result, xx > 0.0 and minor > 0.0 and determinant > 1e-13 * xx * yy * zz


@helper
def chi2_probability(chi2: float, ndf: int) -> float:
    """The upper tail of the chi2 distribution, from its finite series. It is 1 for no `ndf`."""
    if ndf <= 0 or chi2 <= 0.0:
        return 1.0
    half = 0.5 * chi2
    if half > 700.0:
        # exp(-half) underflows: Wilson and Hilferty's normal approximation.
        spread = 2.0 / (9.0 * ndf)
        return 0.5 * math.erfc(((chi2 / ndf) ** (1 / 3) - 1.0 + spread) / math.sqrt(2.0 * spread))
    total, term, order = 0.0, math.exp(-half), 1.0
    if ndf % 2 == 1:
        total, term, order = math.erfc(math.sqrt(half)), term * math.sqrt(2 * chi2 / math.pi), 1.5
    for k in range(ndf // 2):
        total += term
        term *= half / (order + k)
    return total if total < 1.0 else 1.0


@inline
def fill(array: Array, value: float) -> None:
    # Slice assignment does the same, but takes far longer to compile.
    for k in range(len(array)):
        array[k] = value


@inline
def copy(source: Array, target: Array) -> None:
    for k in range(len(source)):
        target[k] = source[k]


@inline
def within(offsets: Array, number: int) -> slice:
    """Where one list is in a flat buffer."""
    return slice(offsets[number], offsets[number + 1])


@helper
def between(rising: Array, low: float, high: float) -> slice:
    """Where sorted values are from `low` up to, but not including, `high`."""
    start, stop, size = 0, 0, len(rising)
    while size:  # two binary searches side by side, with no branch to mispredict
        step, size = size - size // 2, size // 2
        start += step * (rising[start + step - 1] < low)
        stop += step * (rising[stop + step - 1] < high)
    return slice(start, stop)


@inline
def hash_slot(values: tuple[float, ...], n_slots: int) -> int:
    """Where some numbers go in a hash table whose size is a power of 2."""
    bits = np.uint64(0)
    for value in values:
        bits = (bits ^ np.float64(value).view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        bits ^= bits >> np.uint64(32)
    return int(np.int64(bits) & (n_slots - 1))


@inline
def _sort(indices: Array, keys: Array, sign: float) -> None:
    """Shell's sort, which compiles in no time."""
    gap = len(indices)
    while gap > 1:
        gap = gap // 3 | 1
        for k in range(gap, len(indices)):
            moving, slot = indices[k], k
            while slot >= gap and sign * keys[indices[slot - gap]] > sign * keys[moving]:
                indices[slot] = indices[slot - gap]
                slot -= gap
            indices[slot] = moving


@helper
def sort_by_energy(particles: Array, members: Array) -> None:
    """Order indices by falling energy, so that greedy steps ignore the order of the input."""
    _sort(members, particles["energy"], -1.0)


@helper
def order_by(keys: Array, order: Array) -> None:
    """Fill `order` with the indices that sort `keys`."""
    for k in range(len(order)):
        order[k] = k
    _sort(order, keys, 1.0)
