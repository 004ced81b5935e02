"""Work through the images of a manifest on every core, setting aside those that cannot be used."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from rich.markup import escape
from rich.progress import Progress

from boneage.errors import InputError, NotAssessableError
from boneage.imaging.pixels import renderings
from boneage.imaging.radiograph import Radiograph
from boneage.imaging.reading import read_file
from boneage.models.choice import cores
from boneage.training.manifest import Case

Failure = InputError | NotAssessableError


def each_case[T](
    work: Callable[[Case, Iterator[Radiograph]], T],
    cases: Sequence[Case],
    title: str,
    progress: Progress,
) -> list[T | Failure]:
    """One outcome for each case, in order. Each failure is also shown as it happens."""

    def attempt(case: Case) -> T | Failure:
        try:
            return work(case, renderings(read_file(case.image)))
        except (InputError, NotAssessableError) as failure:
            progress.log(escape(f"{case.id}: {failure}"))
            # A fresh one, since the traceback would keep the image in memory.
            return type(failure)(str(failure))

    with ThreadPoolExecutor(cores()) as pool:
        return list(progress.track(pool.map(attempt, cases), len(cases), description=title))
