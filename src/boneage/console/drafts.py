"""The report that a radiologist is about to sign, as her form now stands."""

import re
from dataclasses import dataclass

from sqlalchemy.orm import Session

from boneage.clinical.assessment import Assessment
from boneage.console.review_form import Entries, ReviewForm, opening_entries, read_form
from boneage.errors import InputError
from boneage.store import reviews
from boneage.store.tables import Job


@dataclass(frozen=True)
class Draft:
    """There is no `assessment` while the form has a fault that prevents one."""

    form: ReviewForm
    assessment: Assessment | None

    @property
    def digest(self) -> str:
        return reviews.digest_of(self.assessment) if self.assessment else ""

    @property
    def changes(self) -> tuple[list[str], list[str]]:
        """The sentences that have gone since she last saw it, and those that have come."""
        if not (self.assessment and self.form.entries.seen_text):
            return [], []
        old, new = _sentences(self.form.entries.seen_text), _sentences(self.assessment.impression)
        return [each for each in old if each not in new], [each for each in new if each not in old]


def draft_of(session: Session, job: Job, reviewer: str, entries: Entries | None = None) -> Draft:
    """Without entries, as the form opens."""
    entries, notes = (entries, []) if entries else opening_entries(session, job)
    form = read_form(session, job, reviewer, entries)
    form.notes = notes
    try:
        return Draft(form, reviews.draft(session, job, form.review) if form.review else None)
    except InputError:
        # The page says why the study cannot be reviewed, or signing does.
        return Draft(form, None)


def _sentences(text: str) -> list[str]:
    return [each for each in re.split(r"(?<=\.)\s+|\s*\n\s*", text) if each]
