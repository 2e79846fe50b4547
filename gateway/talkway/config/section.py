from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr

Seconds = Annotated[float, Field(gt=0, le=1e9)]

AnyCase = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)
"""Annotates a choice of words that people may type in any letter case."""


def fit_for_a_header(secret: SecretStr) -> SecretStr:
    text = secret.get_secret_value().strip()  # A secret's file ends in a newline.
    if not (text.isascii() and text.isprintable()):
        raise ValueError("must be printable ASCII, on one line")
    return SecretStr(text)


ApiKey = Annotated[
    SecretStr | None, AfterValidator(lambda key: (key and fit_for_a_header(key)) or None)
]
"""An empty one is none."""


class Section(BaseModel):
    """A table of the settings file. An unknown key is a mistake, and is named."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, hide_input_in_errors=True
    )

    def given(self) -> dict[str, Any]:
        """The keys that the table has itself."""
        return {key: getattr(self, key) for key in self.model_fields_set}
