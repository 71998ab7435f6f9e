"""Sphinx settings. The build uses no network and runs no notebook."""

import shutil
from importlib.metadata import version as installed_version
from pathlib import Path

project = "cellfactor"
author = "The cellfactor developers"
copyright = author
release = installed_version(project)

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon", "sphinx_copybutton"]
templates_path = ["_templates"]
exclude_patterns = ["_build", "_templates", "tables"]
default_role = "literal"

autodoc_typehints = "description"
autodoc_typehints_description_target = "documented_params"
napoleon_google_docstring = False
# Ours are prose and lists of slots, which NumPy's style would read as types.
napoleon_custom_sections = ["Returns"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "off"

html_theme = "sphinx_book_theme"
html_title = project
copybutton_exclude = ".gp, .go"

# Sphinx reads nothing outside this folder, and a symbolic link would not survive a checkout on Windows.
docs = Path(__file__).parent
(docs / "generated").mkdir(exist_ok=True)
for notebook in (docs.parent / "notebooks").glob("*.ipynb"):
    shutil.copy2(notebook, docs / "generated")
