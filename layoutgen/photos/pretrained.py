"""Load a transformers model, and verify that its checkpoint is complete."""

from typing import Any

from layoutgen.errors import LayoutError, wrap_load_errors


def load_model(model_class: Any, name: str, model_types: tuple[str, ...] = ()) -> Any:
    """Raise `LayoutError` for missing weights, which transformers would initialize randomly."""
    with wrap_load_errors(name):
        model, loading_info = model_class.from_pretrained(name, output_loading_info=True)
    if model_types and model.config.model_type not in model_types:
        raise LayoutError(
            f"{name} is a {model.config.model_type} model: "
            f"give one of type {' or '.join(model_types)}"
        )
    if missing := sorted(loading_info["missing_keys"]):
        raise LayoutError(
            f"{name} is not a complete {type(model).__name__}: "
            f"it lacks {len(missing)} of the weights, such as {missing[0]}"
        )
    return model
