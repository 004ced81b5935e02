"""The site's style of report. The node records it, so that workers and commands all use its."""

from dataclasses import asdict

from sqlalchemy.orm import Session

from boneage.clinical.style import ReportStyle
from boneage.store.database import Store
from boneage.store.deliveries import has_had_a_node
from boneage.store.tables import Fact

_STYLE = "style"


def announce_style(store: Store, style: ReportStyle, *, as_node: bool) -> None:
    with store.writing() as session:
        recorded = session.get(Fact, _STYLE)
        if as_node or recorded is None or not has_had_a_node(session):
            session.merge(Fact(name=_STYLE, value=asdict(style)))


def style_of(session: Session) -> ReportStyle:
    fact = session.get(Fact, _STYLE)
    return ReportStyle(**fact.value) if fact else ReportStyle()
