"""The public verbs, which join files to engines."""

import os

FilePath = str | os.PathLike[str]
