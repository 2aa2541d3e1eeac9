"""Sphinx settings."""

import os

import dask

import rtdm_sklearn

dask.config.set({"logging": {"distributed": "error"}})  # keeps the cluster example's page short

project = "rtdm_sklearn"
author = "the rtdm_sklearn developers"
copyright = f"2026, {author}"
release = rtdm_sklearn.__version__

extensions = ["sphinx.ext.autodoc", "numpydoc", "sphinx_gallery.gen_gallery"]
exclude_patterns = ["_build", "examples"]
default_role = "py:obj"
html_theme = "furo"
autodoc_typehints = "none"
_ROUTED = ("fit", "partial_fit", "score", "transform", "predict", "predict_proba")
autodoc_default_options = {"members": True, "inherited-members": "BaseEstimator,_MetadataRequester"}
autodoc_default_options["exclude-members"] = ",".join(
    ["means_", "components_", "set_output"] + [f"set_{method}_request" for method in _ROUTED]
)
numpydoc_show_class_members = False
sphinx_gallery_conf = {
    "examples_dirs": "examples",
    "gallery_dirs": "auto_examples",
    # The encoder's example needs torch and a download, so it runs only on request.
    "filename_pattern": r"\.py" if os.environ.get("RTDM_SKLEARN_ENCODER") else r"(?<!encoder)\.py",
    "abort_on_example_error": True,
}
