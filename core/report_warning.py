"""The warning type shared by the data checks, column matching and the training report."""

from pydantic import BaseModel, Field


class ReportWarning(BaseModel):
    """A problem with the data or the model that the user should review before using the model."""

    code: str = Field(description="A stable identifier. New codes may be added.", examples=["one_label"])
    message: str
    columns: list[str] = Field(default=[], description="The affected columns.")
    sources: list[str] = Field(default=[], description="The affected sources or domains.")
