"""objects.csv: a row for each predicted object, with its certainties."""

import csv
import io

from fieldpick.files import spreadsheet_text
from fieldpick.labels import ImageLabels, bounds
from fieldpick.workflows.assurance import TERMS

_COLUMNS = *TERMS, "novelty", "novel"


class Table:
    def __init__(self) -> None:
        self._text, self._noted, self.novel = io.StringIO(), set[str](), 0
        self._rows = csv.writer(self._text)
        self._rows.writerow(["image", "class", "score", "left", "top", "right", "bottom", *_COLUMNS])

    def note(self, image: str, labels: ImageLabels) -> None:
        self._noted.add(spreadsheet_text(image))
        for one in labels.objects:
            box, terms = (round(edge, 2) for edge in bounds(*one.parts).edges), map(one.attributes.get, _COLUMNS)
            self._rows.writerow([spreadsheet_text(image), spreadsheet_text(one.label), one.score, *box, *terms])
            self.novel += bool(one.attributes.get("novel"))

    def text(self, earlier: str) -> str:
        """Every object that was noted, and the other images' objects in an `earlier` table."""
        self._rows.writerows(row for row in list(csv.reader(io.StringIO(earlier)))[1:] if row[0] not in self._noted)
        return self._text.getvalue()
