"""Take out the stripes of a photographed screen, which the age network would read as bone.

Moire is a wave whose phase bends slowly, with the camera's perspective. Bones have no such wave, so
following its phase removes it and leaves them alone, where a filter wide enough for it would not.
"""

import cv2
import numpy as np
from numpy.polynomial.polynomial import polyvander2d

from boneage.models.geometry import Array

_SEARCH_SIDE = 384
_MOST_WAVES = 3
# In cycles a pixel. Slower waves are shading, which each tile's own contrast takes care of.
_LEAST_FREQUENCY = 0.035
_LEAST_PROMINENCE = 4.5
_LEAST_COHERENCE = 0.8
_LEAST_SHARE = 0.02
_GRID = 96
_PHASE_DEGREE = 3


def without_moire(image: Array) -> Array | None:
    """None if the image has none."""
    cleaned = None
    for _ in range(_MOST_WAVES):
        current = image if cleaned is None else cleaned
        frequency = _strongest_wave(current)
        result = None if frequency is None else _without_wave(current, frequency)
        if result is None:
            break
        cleaned = result
    return cleaned


def _strongest_wave(image: Array) -> Array | None:
    """Its frequency across and down, if it stands out from those above and below it."""
    side = _SEARCH_SIDE
    small = cv2.resize(image, (2 * side, 2 * side), interpolation=cv2.INTER_LINEAR)
    small = cv2.resize(small, (side, side), interpolation=cv2.INTER_AREA)
    transformed = cv2.dft(_ripple(small, 4), flags=cv2.DFT_COMPLEX_OUTPUT)
    power = np.fft.fftshift(np.square(transformed[..., 0]) + np.square(transformed[..., 1]))
    power = cv2.blur(power, (7, 7))
    # A straight edge has power all along its own direction, and a wave at one place only.
    beside = np.maximum(_zoomed(power, 0.65), _zoomed(power, 1.45))
    prominence = power / (beside + power.mean() + 1e-12)
    cv2.circle(prominence, (side // 2, side // 2), round(_LEAST_FREQUENCY * side), 0, cv2.FILLED)
    _, highest, _, place = cv2.minMaxLoc(prominence)
    if highest < _LEAST_PROMINENCE:
        return None
    return np.asarray((np.array(place) - side // 2) / image.shape[::-1])


def _zoomed(power: Array, factor: float) -> Array:
    middle = len(power) // 2
    matrix = cv2.getRotationMatrix2D((middle, middle), 0, factor)
    return cv2.warpAffine(power, matrix, power.shape, flags=cv2.INTER_NEAREST)


def _ripple(image: Array, period: float) -> Array:
    """Detail of about this period or finer, clipped so that no edge outweighs a faint wave."""
    width = 2 * round(period) + 1
    detail = image - cv2.blur(image, (width, width))
    limit = 2 * float(np.percentile(np.abs(detail[::5, ::5]), 70)) + 1e-12
    return np.asarray(np.clip(detail, -limit, limit))


def _without_wave(image: Array, frequency: Array) -> Array | None:
    period = 1 / float(np.linalg.norm(frequency))
    # The wave multiplies the light, so in logarithms it is as strong on bone as beside it.
    floor = 0.05 * float(np.ptp(image)) - min(float(image.min()), 0)
    logarithm = np.log(image + floor)
    # There the camera's noise swamps dark parts, so they count for less.
    weights = cv2.blur(image + floor, (round(period),) * 2)
    ripple = _ripple(logarithm, period) * weights
    down, across = np.indices(image.shape, np.float32)
    phase = (2 * np.pi * (frequency[0] * across + frequency[1] * down)).astype(np.float32)
    for reach in (0.7, 1.2, 2):
        phase += _phase_error(_envelope(ripple, phase, reach * period), image.shape)
    if _coherent_share(ripple, phase, period) < _LEAST_SHARE:
        return None
    # Each round removes what clipping hid from the one before.
    for _ in range(3):
        envelope = _envelope(_ripple(logarithm, period) * weights, phase, 2.5 * period)
        envelope /= _envelope(weights, np.zeros_like(phase), 2.5 * period).real
        cosine, sine = (_enlarged(part, image.shape) for part in (envelope.real, envelope.imag))
        logarithm -= 2 * (cosine * np.cos(phase) - sine * np.sin(phase))
    return np.asarray(np.exp(logarithm) - floor, np.float32)


def _coherent_share(ripple: Array, phase: Array, period: float) -> float:
    """Of the image, where the wave keeps its phase and strength for several periods.

    Noise loses its phase, and a collimator's edge its strength.
    """
    near = np.abs(_envelope(ripple, phase, 0.7 * period))
    far = np.abs(_envelope(ripple, phase, 3 * period))
    power = _smoothed(near**2, 3 * period, ripple.shape)
    return float(np.mean(far**2 > _LEAST_COHERENCE**2 * power + 1e-4 * power.max()))


def _smoothed(coarse: Array, sigma: float, shape: tuple[int, ...]) -> Array:
    """`sigma` is in the pixels of an image of this shape."""
    across, down = sigma * _GRID / np.array(shape[::-1])
    return cv2.GaussianBlur(coarse, (0, 0), across, sigmaY=down)


def _envelope(ripple: Array, phase: Array, sigma: float) -> Array:
    """The wave's complex amplitude, on a coarse grid."""
    mixed = np.dstack([ripple * np.cos(phase), -ripple * np.sin(phase)])
    coarse = cv2.resize(mixed, (_GRID, _GRID), interpolation=cv2.INTER_AREA)
    smooth = _smoothed(coarse, sigma, ripple.shape)
    return np.asarray(smooth[..., 0] + 1j * smooth[..., 1])


def _phase_error(envelope: Array, shape: tuple[int, ...]) -> Array:
    """The polynomial whose slopes are those of the envelope's phase, which needs no unwrapping."""
    steps = np.linspace(-1, 1, _GRID)
    terms = polyvander2d(*np.meshgrid(steps, steps), [_PHASE_DEGREE] * 2)
    slopes = np.vstack([np.diff(terms, axis=axis).reshape(-1, terms.shape[-1]) for axis in (0, 1)])
    below = envelope[1:] * envelope[:-1].conj()
    beside = envelope[:, 1:] * envelope[:, :-1].conj()
    turns = np.concatenate([below.ravel(), beside.ravel()])
    weights = strength = np.abs(turns)
    for _ in range(4):
        weighted = slopes.T * weights
        fit = np.linalg.lstsq(weighted @ slopes, weighted @ np.angle(turns))[0]
        misses = np.abs(np.angle(turns) - slopes @ fit)
        usual = np.average(misses, weights=weights + 1e-30) + 1e-9
        weights = strength / (1 + (misses / usual) ** 2)
    return _enlarged(terms @ fit, shape)


def _enlarged(coarse: Array, shape: tuple[int, ...]) -> Array:
    return cv2.resize(coarse.astype(np.float32), shape[::-1], interpolation=cv2.INTER_LINEAR)
