"""Settings for how a model reads sentences."""

from pydantic import Field

from belief_lab.settings.common import section


@section
class EmbeddingSettings:
    """How sentences go through a model."""

    batch_size: int = Field(default=32, ge=1)
    """Sentences in a forward pass."""
    max_tokens: int = Field(default=512, ge=4)
    """Longer sentences are cut here, or at the model's own limit, and counted."""
