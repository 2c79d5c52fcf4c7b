"""fieldpick: from unlabelled field images to a working model with the fewest labels."""

from fieldpick.conversion import convert
from fieldpick.errors import FieldpickError, InputError
from fieldpick.options import Recipe, Uncertainty
from fieldpick.progress import Progress
from fieldpick.project import Project

__all__ = ["FieldpickError", "InputError", "Progress", "Project", "Recipe", "Uncertainty", "convert"]
