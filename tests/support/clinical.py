"""Results without a model."""

from boneage.clinical.assessment import Estimate, Findings, Review
from boneage.clinical.interpretation import assessment_of
from boneage.clinical.style import DEFAULT


def estimated(subject, months, half_interval=10, priors=(), regions=(), style=DEFAULT):
    interval = (max(0, months - half_interval), months + half_interval)
    estimates = dict.fromkeys("MF", Estimate(months, interval, regions, False))
    return assessment_of(Findings("default", "v1", estimates), subject, None, priors, style)


def verified(subject, months, priors=()):
    review = Review("A^B", "20270102101500+0100", months, subject.sex, subject.height_cm)
    return assessment_of(Findings("default", "v1"), subject, review, priors)
