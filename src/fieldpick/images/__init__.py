"""Images: what identifies one, decoding, and the views of it that networks see."""

from dataclasses import dataclass, field
from pathlib import Path

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".heic", ".heif"}
)
VIDEO_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mts", ".mpg", ".mpeg"})
WINDOW = 1024  # pixels along the side of a mosaic's window


@dataclass(frozen=True, slots=True)
class Frame:
    stamp: int  # the video's own time stamp
    seconds: float


@dataclass(frozen=True, slots=True)
class Window:
    """A piece of an orthomosaic."""

    left: int
    top: int
    mosaic_width: int
    mosaic_height: int
    bands: tuple[int, ...]  # shown as red, green and blue; counted from 1
    limits: tuple[float, ...]  # for each band, the values shown as black and as white


@dataclass(frozen=True, slots=True)
class ImageRef:
    """An image, known by its content: a file, or a piece of one."""

    path: Path
    digest: str
    width: int  # upright, after EXIF orientation
    height: int
    piece: Frame | Window | None = None

    @property
    def name(self) -> str:
        """For a copy in a file of its own."""
        match self.piece:
            case Frame(seconds=seconds):
                return f"{self.path.stem}_{round(seconds * 1000):07}ms.jpg"
            case Window(left, top):
                return f"{self.path.stem}_x{left}_y{top}.png"
        return self.path.name

    @property
    def address(self) -> Path:
        """Its path, with a media fragment if it is a piece of that file."""
        match self.piece:
            case Frame(seconds=seconds):
                return self.path.with_name(f"{self.path.name}#t={seconds:g}")
            case Window(left, top):
                return self.path.with_name(f"{self.path.name}#xywh={left},{top},{self.width},{self.height}")
        return self.path


@dataclass(frozen=True, slots=True)
class Inspection:
    image: ImageRef
    orientation: int  # the EXIF tag; 1 is upright
    fingerprint: int  # a perceptual hash: near-duplicates differ in few of its 63 bits
    taken: float | None = None  # seconds, by the camera's clock
    latitude: float | None = None
    longitude: float | None = None


@dataclass(frozen=True, slots=True)
class Sampling:
    """How videos and mosaics are cut into images."""

    every: float = 1.0  # seconds between frames
    window: int | None = None  # pixels; with it, or with `bands`, every TIFF is a mosaic
    bands: tuple[str, ...] = ()  # numbers or names
    least_data: float = field(default=0.05, repr=False)  # a window with no more than this share mapped is left out

    @property
    def side(self) -> int:
        return self.window or WINDOW
