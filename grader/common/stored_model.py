"""The base class of models whose stored keys may differ from their field names."""

from pydantic import BaseModel, ConfigDict


class StoredModel(BaseModel):
    """A model serialized by field alias. Aliases are stored keys, so they must not change."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)
